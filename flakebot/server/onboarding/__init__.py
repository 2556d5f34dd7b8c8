"""The first ten minutes: `flakebot init` and `flakebot doctor`."""
