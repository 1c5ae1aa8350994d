"""What the model judge is shown, and the guard that binds its answers."""
