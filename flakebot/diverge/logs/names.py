"""What the names and the numbers of a training log mean, however they are spelled."""

import functools
import re

# In order of preference: a line may count both a global step and a batch within its epoch.
STEPS = (
    "global_step",
    "step",
    "iteration",
    "iter",
    "steps",
    "iters",
    "itr",
    "it",
    "num_updates",
    "update",
    "batch_idx",
    "batch",
)
RANKS = ("global_rank", "rank", "local_rank")
EPOCHS = ("epoch", "epochs", "ep")

_MACHINE = re.compile(
    r"(?:^|_)(?:time|times|timestamp|ts|date|datetime|created|runtime|walltime|elapsed|duration|took|eta|etc|dt"
    r"|latency|ms|us|s|sec|secs|second|seconds|minutes|hours|speed|throughput|[twsuif]ps|mfu|[tg]?flops?"
    r"|mem|memory|vram|rss|peak|[kmg]i?b|pid|tid|port|util|utilization|power)(?:_|$)"
)
_LEARNING = re.compile(
    r"loss|(?:^|_)(?:acc|accuracy|ppl|perplexity|nll|norm|gnorm|reward|error|mse|mae)(?:_|$)"
)

NUMBER = (
    r"[-+−]?(?:(?:\d{1,3}(?:[,_]\d{3})+(?!\d)(?:\.\d+)?|\d+,\d+(?![\d.])|\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
    r"|nan|inf(?:inity)?)"
)
_NUMBER = re.compile(NUMBER, re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


@functools.lru_cache(maxsize=4096)
def normal(name: str) -> str:
    """`Train Loss`, `train/loss` and `trainLoss` are all `train_loss`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name)).strip("_").lower()


@functools.lru_cache(maxsize=4096)
def role(name: str) -> str | None:
    """The counter that a normal name stands for, if any: `trainer_global_step` is `global_step`."""
    if is_about_machine(name) or is_about_learning(name) or "_per_" in name:
        return None
    for counter in (*STEPS, *RANKS, *EPOCHS):
        # In the plural it is more often a total: `warmup_steps`.
        if name == counter or (name.endswith("_" + counter) and not counter.endswith("s")):
            return counter
    return None


@functools.lru_cache(maxsize=4096)
def is_about_machine(name: str) -> bool:
    """Time, speed and memory differ between any two runs."""
    return bool(_MACHINE.search(name)) and (not is_about_learning(name) or name.endswith("time"))


@functools.lru_cache(maxsize=4096)
def is_about_learning(name: str) -> bool:
    return bool(_LEARNING.search(name))


def number(text: str) -> float | None:
    """A comma groups thousands where it can, and is otherwise the decimal sign."""
    if not _NUMBER.fullmatch(text):
        return None
    text = text.replace("−", "-")
    try:
        return float(text.replace(",", "" if _GROUPED.fullmatch(text) else "."))
    except ValueError:
        return None
