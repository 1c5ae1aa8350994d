"""A module for each command, or for each family of them."""
