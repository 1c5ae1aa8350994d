"""Finds what pinged in vain, proposes rules, and replays each on the owner's history."""
