"""From JUnit files and job logs to failures."""
