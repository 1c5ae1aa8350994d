"""Carries out recorded decisions: one sender per platform."""
