"""From a CI run that ended to a status and a comment."""
