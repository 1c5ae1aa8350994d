"""The types that cross a boundary: events, decisions, reports and what senders post."""
