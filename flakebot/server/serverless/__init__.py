"""The bot's comment commands and nightly, run inside one CI job.

The job's database starts empty. So the nightly does not know which tests failed in CI that week, and its time
is the workflow's `cron`, not the one in `.flakebot.toml`.
"""
