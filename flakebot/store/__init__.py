"""The bot's history."""
