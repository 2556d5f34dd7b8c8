"""A commit made ready to run: the command line's copies, and what they share with the bot's."""
