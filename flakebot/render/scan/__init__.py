"""The views of a scan."""
