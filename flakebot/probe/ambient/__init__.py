"""Changing what a test finds around it: the time, and the order of files and of rows.

A repro holds the source of the functions in `clock`, `listings` and `rows`, so that it does just what the
trials did. They therefore import what they need themselves, and hold no single quote for `sh` to escape.
"""
