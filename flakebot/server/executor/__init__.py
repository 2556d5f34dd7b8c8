"""Trials on the repository's own runners.

The bot (`engine`) dispatches one run for each commit (`dispatch`). That run's job (`trials`) sends its trials
back as an artifact (`messages`), and the bot draws the verdict from them (`conclusions`).
"""
