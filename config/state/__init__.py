"""What the gateway keeps in its data folder besides the store."""
