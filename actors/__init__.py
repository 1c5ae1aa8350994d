"""The actors, a module or folder each. They share `runtime` and `models`, and never import one another."""
