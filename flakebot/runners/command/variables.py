"""The variables through which a trial tells the command what to run."""

SEED = "FLAKEBOT_SEED"
TEST = "FLAKEBOT_TEST"
PATTERN = "FLAKEBOT_PATTERN"
THREADS = "FLAKEBOT_THREADS"
