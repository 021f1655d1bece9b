"""Counts the CPUs that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def get_available_cpu_count(root: Path = Path("/")) -> int:
    """Return the smaller of the CPU affinity and any cgroup CPU quota, rounded up."""
    cpu_count = os.process_cpu_count() or 1
    return min([cpu_count, *(math.ceil(quota) for quota in _iter_cpu_quotas(root) if quota > 0)])


def _iter_cpu_quotas(root: Path) -> Iterator[float]:
    """Yield the quota of this process's cgroup and of each ancestor, since all of them apply."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        group_path = Path(group.lstrip("/"))
        for directory in (group_path, *group_path.parents):
            with suppress(OSError, ValueError):  # The group is not mounted, or its quota is "max".
                quota, period = " ".join((mount / directory / n).read_text() for n in names).split()
                yield int(quota) / int(period)
