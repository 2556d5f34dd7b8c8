"""Failures that are the user's to fix, as opposed to bugs in flakebot."""


class UserError(Exception):
    """Bad input. The message names the value, where it came from, and what to do."""


class CannotRun(UserError):
    """A test cannot be run here: it does not exist, is skipped, or its tools are missing."""
