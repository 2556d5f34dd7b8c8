"""Durable jobs: what one is, and how it is run."""
