"""What CI left behind, as test cases and failures. Start at `read` and `ids`."""
