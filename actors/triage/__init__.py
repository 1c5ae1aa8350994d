"""Triage, which decides which of other people's messages on Slack and Discord the owner hears of."""
