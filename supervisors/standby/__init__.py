"""Which of several hosts runs the gateway."""
