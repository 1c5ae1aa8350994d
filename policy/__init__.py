"""What the gateway decides, as functions that read the views and return events. Start at pipeline.py."""
