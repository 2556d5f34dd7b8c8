"""What a failed test kept from running, read from the workflow files.

An `if:` that depends on something unknown counts as true. Where a job has several test commands, the log's
headings and the commands' paths say which one failed; failing that, the first is assumed. Another
repository's reusable workflow cannot be read, so a flake in one always needs a rerun.
"""
