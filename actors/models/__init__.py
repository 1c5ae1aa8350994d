"""Calls to a model server, for the agent and for triage."""
