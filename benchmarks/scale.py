"""The time that `site` takes for each host, on its first run and with nothing to change. The target is a flat line.

.venv/bin/python benchmarks/scale.py [HOSTS...]

Each size gets a lab of its own, so that every first run starts from new hosts.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import yaml

from larkpool.lab import Lab

SIZES = (5, 10, 20, 40)
MOST_HOSTS = 90


def write_inventory(path, numbers):
    """The first host is the central manager and access point."""
    first, *workers = ({f"h{n}": {"ansible_host": f"10.77.0.{10 + n}"}} for n in numbers)
    groups = {"central_managers": first, "access_points": first}
    groups["execute_points"] = {name: host for worker in workers for name, host in worker.items()}
    content = {"all": {"vars": {"pool_name": "bench.example"}}} | {name: {"hosts": h} for name, h in groups.items()}
    path.write_text(yaml.safe_dump(content))
    return path


def timed(lab):
    started = time.monotonic()
    changed = lab.converge().changed
    return time.monotonic() - started, {host for host, _ in changed}


def measure(lab, size):
    first, changed = timed(lab)
    assert len(changed) == size, f"the first run changed only {changed}"
    again, changed = timed(lab)
    assert not changed, f"the second run changed {changed}"
    machines = lab["h0"].out("condor_status -af Machine").split()
    assert len(set(machines)) == size - 1, f"the collector has only {machines}"
    return first, again


def main(*sizes):
    sizes = sorted(sizes or SIZES)
    if sizes[0] < 2 or sizes[-1] > MOST_HOSTS:
        sys.exit(f"give sizes from 2 to {MOST_HOSTS}")
    lab, began, per_host = Lab(), time.monotonic(), []
    if lab.state.exists():
        sys.exit(f"lab {lab.name} is up, and first runs need new hosts: take it down, or set LARKPOOL_LAB")
    print("hosts   first run   per host   no change   per host   load")
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            with lab.borrowed():
                lab.up(write_inventory(Path(folder, f"{size}.yml"), range(size)))
                first, again = measure(lab, size)
            per_host.append((first / size, again / size))
            figures = "".join(f"{seconds:>9.1f} s{seconds / size:>9.2f} s " for seconds in (first, again))
            print(f"{size:>5} {figures}{os.getloadavg()[0]:>5.1f}", flush=True)
    ratios = [large / small for small, large in zip(per_host[0], per_host[-1], strict=True)]
    print(f"per host, {sizes[-1]} against {sizes[0]}: first run {ratios[0]:.2f}, no change {ratios[1]:.2f} (target 1)")
    print(f"in all {time.monotonic() - began:.0f} s, on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
