"""Finding the flaky tests of a whole suite. Start reading at `scan.py`."""
