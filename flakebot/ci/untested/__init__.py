"""What a failed test kept from running, read from the workflow files."""
