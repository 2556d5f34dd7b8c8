"""Flaky-test triage by experiment."""
