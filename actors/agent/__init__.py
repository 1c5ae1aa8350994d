"""The agent, which decides whether, when and where the owner hears of each message."""
