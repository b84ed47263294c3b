"""In a fresh pool, jobs ask for bandwidth and get it (demo), or projects share a narrow WAN link (wan)."""

import argparse
import itertools
import json
import sys
from pathlib import Path

from larkpool.lab import Job, Lab, LabError, experiments, wan_report
from larkpool.lab.report import Measurement, plot, table
from larkpool.lab.rootfs import IPERF_PORTS
from larkpool.lab.terminal import attend

# Every packet crosses two switches that are processes, so higher rates would need more than two cores.
RATES = (5, 10, 20, 50)
DIRECTIONS = {"upload": "", "download": "--reverse"}
SECONDS = 10


def _measurement(job: Job, requested: int, direction: str) -> Measurement:
    ad = job.wait()
    if ad.get("ExitCode") != 0:
        raise LabError(f"job {job.id} failed:\n{job.read('out')[-1000:]}{job.read('err')}")
    report = json.loads(job.read())
    # Only the receiver knows what arrived; a sender also counts what waits in its buffers.
    receiver = report["server_output_json"] if direction == "upload" else report
    seconds = [interval["sum"] for interval in receiver["intervals"][:SECONDS]]
    return Measurement(
        job=job.id,
        host=ad["LastRemoteHost"].partition("@")[2],
        direction=direction,
        requested=requested,
        measured=report["end"]["sum_received"]["bits_per_second"] / 1e6,
        each_second=[second["bits_per_second"] / 1e6 for second in seconds],
    )


def measure(lab: Lab) -> list[Measurement]:
    jobs = []
    for port, (rate, direction) in zip(IPERF_PORTS, itertools.product(RATES, DIRECTIONS), strict=True):
        iperf = (
            f"iperf3 -4 --client wan --port {port} --time {SECONDS} --json --get-server-output {DIRECTIONS[direction]}"
        )
        job = lab["ap1"].submit(iperf, request_bandwidth=rate)
        lab.progress(f"  job {job.id}: request_bandwidth = {rate}, {direction} for {SECONDS} s as fast as it can")
        jobs.append((job, rate, direction))
    measurements = []
    for job, rate, direction in jobs:
        measurements.append(_measurement(job, rate, direction))
        lab.progress(f"  job {job.id} ended ({len(measurements)} of {len(jobs)})")
    return measurements


def _requests(lab: Lab, picture: Path) -> str:
    lab.progress("[3/3] Running jobs that send to and from the host wan")
    measurements = measure(lab)
    plot(measurements, picture)
    return table(measurements)


def _shares(lab: Lab, picture: Path) -> str:
    lab.progress("[3/3] Running jobs and transfers that send to the host wan as fast as they can")
    experiments.prepare(lab)
    outcomes = []
    for number, experiment in enumerate(experiments.SHOWN, 1):
        lab.progress(f"  {experiment.title} ({number} of {len(experiments.SHOWN)})")
        outcomes.append(experiments.perform(lab, experiment))
    wan_report.plot(outcomes, picture)
    return wan_report.table(outcomes)


SITES = {"demo": _requests, "wan": _shares}


def _show(lab: Lab, site: str, keep: bool, picture: Path) -> None:
    with lab.borrowed(keep):
        lab.progress(f"[1/3] Starting the hosts of inventories/{site}")
        lab.up(site)
        lab.progress("[2/3] Converging them with larkpool.htcondor.site")
        lab.converge()
        results = SITES[site](lab, picture)
    print(f"\n{results}\n")
    print(f"Plot: {picture}")
    if lab.state.exists():
        print("The lab is up. Try: .venv/bin/larkpool lab exec --user user1 ap1 -- condor_status")
    else:
        print(f"The lab is down again. To look around in it, run bin/demo{f' {site}' * (site != 'demo')} --keep.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bin/demo", description=__doc__)
    parser.add_argument("site", nargs="?", default="demo", choices=SITES, help="the inventory to show (demo)")
    parser.add_argument("--keep", action="store_true", help="leave the lab up afterwards")
    parser.add_argument("--plot", type=Path, help="where the plot goes (out/demo.png or out/wan.png)")
    args = parser.parse_args()
    picture = (args.plot or Path(f"out/{args.site}.png")).resolve()
    return attend(parser.prog, lambda lab: _show(lab, args.site, args.keep, picture))


if __name__ == "__main__":
    sys.exit(main())
