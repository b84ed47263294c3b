"""Each queue's goodput on the link of inventories/wan, against its share less headers. Redraws docs/wan-*.png.

.venv/bin/python benchmarks/sdn/experiments.py [NAME...]
"""

import argparse
import contextlib
import os
import sys
from pathlib import Path

from larkpool.lab import LabError, wan_report
from larkpool.lab.experiments import (
    DIRECTORY_SHARES,
    GRIDFTP,
    JOB,
    PROJECT_SHARES,
    SHOWN,
    XROOTD,
    Experiment,
    Flow,
    perform,
    prepare,
)
from larkpool.lab.terminal import attend

CHECKOUT = Path(__file__).resolve().parents[2]
WAN_QUEUE = "larkpool.htcondor.wan_queue"
LINK = 24
ALL_SHARES = PROJECT_SHARES | DIRECTORY_SHARES
JOBS = [Flow(JOB, "cms"), Flow(JOB, "other")]
UNEVEN_JOBS = [Flow(JOB, "cms"), Flow(JOB, "other", 16)]
FIXED = (
    *SHOWN,
    Experiment("inbound", "Inbound: jobs download", JOBS, PROJECT_SHARES, inbound=True),
    Experiment(
        "uploads",
        "Inbound over IPv6: clients upload",
        [Flow(GRIDFTP, "cms"), Flow(XROOTD, "other")],
        PROJECT_SHARES,
        inbound=True,
        ip=6,
    ),
    Experiment("ipv6", "IPv6", [*JOBS, *(Flow(GRIDFTP, name) for name in DIRECTORY_SHARES)], ALL_SHARES, ip=6),
    Experiment(
        "streams",
        "1 stream against 16",
        [*UNEVEN_JOBS, Flow(GRIDFTP, "test1"), Flow(GRIDFTP, "test2", 16), Flow(GRIDFTP, "test3", 16)],
        ALL_SHARES,
        seconds=20,
    ),
    Experiment("xrootd", "XRootD", [Flow(XROOTD, name) for name in ALL_SHARES], ALL_SHARES),
)
# What is idle is lent in proportion to the guarantees.
LENT_SHARES = {name: LINK * share / sum(PROJECT_SHARES.values()) for name, share in PROJECT_SHARES.items()}
LENDING = (
    Experiment("lending", "Lending, both busy", JOBS, LENT_SHARES),
    Experiment("lending-streams", "Lending, 1 stream against 16", UNEVEN_JOBS, LENT_SHARES),
    Experiment("lending-idle", "Lending, cms idle", [Flow(JOB, "other")], {"other": LINK}),
)


@contextlib.contextmanager
def no_maximum(lab):
    try:
        for name in PROJECT_SHARES:
            lab.module("core", WAN_QUEUE, {"name": name, "max_rate": LINK})
        yield
    finally:
        for name in PROJECT_SHARES:
            lab.module("core", WAN_QUEUE, {"name": name, "state": "planned"})


def misses(lab, experiment, tolerance):
    outcome = perform(lab, experiment)
    print(f"{experiment.title} (target {tolerance:.0%}, load {os.getloadavg()[0]:.1f})")
    missed = [queue for queue in experiment.shares if abs(outcome.error(queue)) > tolerance]
    for queue, line in wan_report.rows(outcome):
        print(line + "  MISSED" * (queue in missed), flush=True)
    if experiment in SHOWN:
        wan_report.plot([outcome], CHECKOUT / f"docs/wan-{experiment.name}.png")
    return [f"{experiment.name} ({queue})" for queue in missed]


def measure(lab, names):
    lab.progress = lambda _line: None
    was_up, missed = lab.state.exists(), []
    with lab.borrowed():
        lab.up(CHECKOUT / "inventories/wan")
        if not was_up:
            lab.converge()
        prepare(lab)
        print(wan_report.HEADING)
        for experiments, tolerance, shares in ((FIXED, 0.03, contextlib.nullcontext), (LENDING, 0.05, no_maximum)):
            if chosen := [each for each in experiments if each.name in names]:
                with shares(lab):
                    missed += [miss for each in chosen for miss in misses(lab, each, tolerance)]
    if missed:
        raise LabError(f"missed the target: {', '.join(missed)}")


if __name__ == "__main__":
    known = [each.name for each in (*FIXED, *LENDING)]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these, of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no experiment {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    sys.exit(attend(parser.prog, lambda lab: measure(lab, names)))
