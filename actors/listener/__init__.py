"""One listener per platform: it stores what the owner says, then acknowledges it."""
