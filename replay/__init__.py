"""The production policy on a simulated clock, for `hushgate replay`, shadow mode and tests."""
