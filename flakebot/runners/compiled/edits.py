"""The interventions that build an edited copy of the source, and so have no repro."""

from flakebot.model.condition import Condition
from flakebot.model.interventions import Pause, SeededMaps
from flakebot.model.trial import Seeds
from flakebot.runners.compiled import pauses

EDITS = (Pause, SeededMaps)
MAP_SEED = "FLAKEBOT_MAP_SEED"


def edits_source(condition: Condition) -> bool:
    return any(map(condition.get, EDITS))


def edit_variables(condition: Condition, seeds: Seeds) -> dict[str, str]:
    env = pauses.variables(pause, seeds) if (pause := condition.get(Pause)) else {}
    return {**env, MAP_SEED: str(seeds.hash)} if condition.get(SeededMaps) else env
