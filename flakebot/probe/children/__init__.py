"""This folder goes on the `PYTHONPATH` of the Python processes that a test starts."""
