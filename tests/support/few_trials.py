"""The command line, content with fewer fresh processes, which are most of what a real triage costs.

It is for tests of what a triage sees. How many trials a verdict needs is tested on simulated ones.
"""

from unittest.mock import patch

from flakebot.cli import main

if __name__ == "__main__":
    with (
        patch("flakebot.method.verdict.EVERY_TIME", 16),
        patch("flakebot.method.comparison.CONTROLS_FOR_ALWAYS", 2),
        patch.multiple(
            "flakebot.method.search_plan", SEEDS=200, REPEATS=200, PROCESSES=4, ORDERS=8, BLIND_PRESSURE=8
        ),
    ):
        main()
