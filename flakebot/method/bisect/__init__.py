"""Finding the commit that made a test flaky, or flakier. Start at `bisect.py`."""
