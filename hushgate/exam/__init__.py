"""The exams behind `hushgate model check`: fixed cases that score the configured models and prompts."""
