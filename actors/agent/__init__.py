"""The gateway agent, which holds the comms policy."""
