"""What every actor is built from."""
