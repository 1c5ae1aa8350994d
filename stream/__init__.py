"""The append-only log and the views folded from it. All SQL lives here."""
