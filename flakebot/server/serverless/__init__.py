"""The bot's comment commands and nightly, run inside one CI job."""
