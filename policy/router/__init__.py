"""Carries taps, replies and reactions to where they belong, and answers commands. It needs no model."""
