"""The processors that this process may really use."""

import contextlib
import math
import os
from pathlib import Path


def allowed_cores() -> list[int]:
    """Empty where a process cannot be pinned to a core."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The affinity mask, cut down to the quota of the process's cgroup or of any above it."""
    limits = [len(allowed_cores()) or os.cpu_count() or 1]
    with contextlib.suppress(OSError):
        own = Path(membership.read_text().rpartition("0::")[2].strip().lstrip("/"))
        quotas = [[cgroups / folder / "cpu.max"] for folder in (own, *own.parents)]
        quotas.append([cgroups / "cpu/cpu.cfs_quota_us", cgroups / "cpu/cpu.cfs_period_us"])
        for files in quotas:
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for file in files for word in file.read_text().split())
                if quota > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits)
