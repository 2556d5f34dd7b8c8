"""The nightly triage: looking for flakes before CI finds them."""
