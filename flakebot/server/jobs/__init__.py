"""Durable jobs: what one is, how it is queued, and how it is run."""
