"""The life of an issue."""
