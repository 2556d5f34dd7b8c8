"""From a named cause to a proven patch."""
