"""The experiment loop, verdicts and fix verification."""
