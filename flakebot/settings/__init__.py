"""What people configure: a repository's .flakebot.toml and the operator's settings."""
