"""`flakebot run`: a CI job's own test command, with its failures triaged on the spot."""
