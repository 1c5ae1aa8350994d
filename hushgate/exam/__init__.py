"""The exams behind `hushgate model check`."""
