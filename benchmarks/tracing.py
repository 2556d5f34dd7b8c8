"""What tracing costs on a small transformer: time, memory and disk. Needs PyTorch."""

import argparse
import contextlib
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import flakebot

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, LENGTH = 1000, 128, 4, 4, 16, 64
LEVELS = (None, "module", "operation")
TARGETS = {"module": "1.5", "operation": "5"}
WARM_UP = 2


def train(level, steps):
    """Seconds, the growth of peak memory over the second half, bytes on disk, and the weights."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True) for _ in range(LAYERS)]
    # The backward pass of an embedding is repeatable on a CPU, so the weights can be compared bit for bit.
    model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *layers, nn.Linear(WIDTH, VOCABULARY))
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        tokens = torch.randint(VOCABULARY, (BATCH, LENGTH))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()

    for _ in range(WARM_UP):
        step()
    with tempfile.TemporaryDirectory() as folder:
        peaks, started = [], time.perf_counter()
        with flakebot.trace(folder, level=level) if level else contextlib.nullcontext():
            for _ in range(steps):
                step()
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
        seconds = time.perf_counter() - started
        disk = sum(file.stat().st_size for file in Path(folder).iterdir())
    weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
    return seconds, peaks[-1] - peaks[steps // 2], disk, weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke test, too short to measure anything")
    steps, rounds = (4, 1) if parser.parse_args().quick else (60, 3)
    runs = {level: [] for level in LEVELS}
    # A process for each run, so that each has its own peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(rounds):
            for level in LEVELS:
                runs[level].append(pool.submit(train, level, steps).result())
    plain = statistics.median(run[0] for run in runs[None])
    print(f"{LAYERS} layers of width {WIDTH}, {BATCH} x {LENGTH} tokens, {steps} steps, median of {rounds}")
    print("level      ms/step  ratio  target  memory growth  disk MiB  same weights")
    for level, results in runs.items():
        seconds, growth, disk = (statistics.median(run[column] for run in results) for column in range(3))
        same = all(run[3] == runs[None][0][3] for run in results)
        print(
            f"{level or 'untraced':<10} {seconds / steps * 1000:7.0f} {seconds / plain:6.2f} "
            f"{TARGETS.get(level, ''):>7} {growth:10.1f} MiB {disk / 2**20:9.0f}  {same}"
        )


if __name__ == "__main__":
    main()
