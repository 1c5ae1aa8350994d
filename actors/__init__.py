"""A module or folder per actor, above the parts that they share."""
