"""Training logs: text, tables and JSON."""
