"""The log shared through Redis, so that a second host can take over."""
