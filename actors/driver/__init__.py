"""The watchdog of the agent. It has no policy, and sees ids and counts but no text."""
