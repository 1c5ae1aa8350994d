"""The driver, which gives the agent its work and replaces it if it stalls. It sees ids and counts, but no text."""
