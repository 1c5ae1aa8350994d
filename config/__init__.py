"""Settings: their schema, their loader and the calendar that they define."""
