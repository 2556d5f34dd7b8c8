"""Intervals, tests and tail fits. Pure functions."""
