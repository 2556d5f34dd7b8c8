"""Decisions about CI: what to try, whether a commit may pass, and when an issue changes. No I/O."""
