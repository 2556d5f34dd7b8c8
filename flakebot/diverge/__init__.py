"""Traces, and the first place where two runs part."""
