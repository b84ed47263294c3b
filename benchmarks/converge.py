"""A no-change run of a plain 3-host pool, beside one of a small baseline role. The target is half its time.

.venv/bin/python benchmarks/converge.py [ROUNDS]
"""

import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from larkpool.lab import Lab
from larkpool.lab.playbooks import environment

HERE = Path(__file__).with_name("converge")
INVENTORY = HERE / "inventory.yml"
PLAYBOOKS = {"larkpool": "larkpool.htcondor.site", "baseline": HERE / "baseline.yml"}


def play(lab, name):
    """The seconds that plain ansible-playbook takes, and the hosts that it changes."""
    settings = environment() | {"ANSIBLE_SSH_ARGS": f"-F {lab.ssh_config}", "ANSIBLE_PIPELINING": "true"}
    command = ["ansible-playbook", "-i", INVENTORY, PLAYBOOKS[name]]
    started = time.monotonic()
    done = subprocess.run(command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.monotonic() - started, re.findall(r"^(\w+) +: ok=\d+ +changed=[1-9]", done.stdout, re.M)


def prove_detection(lab):
    lab["ap1"].run("echo 'EDITED = true' >> /etc/condor/config.d/10-larkpool-pool.conf")
    lab["ep1"].run("systemctl stop condor")
    assert play(lab, "larkpool")[1] == ["ap1", "ep1"]
    assert not lab["ap1"].ok("condor_config_val EDITED")
    assert lab["ep1"].ok("systemctl is-active condor")
    print("The same run noticed and mended an edited file and a stopped unit.")


def main(rounds=7):
    lab = Lab()
    with lab.borrowed():
        lab.up(INVENTORY)
        seconds = {name: [] for name in PLAYBOOKS}
        for name in PLAYBOOKS:
            play(lab, name)
        for _ in range(rounds):
            for name, times in seconds.items():
                took, changed = play(lab, name)
                assert not changed, f"{name} changed {changed}"
                times.append(took)
        for name, times in seconds.items():
            print(f"{name}: median {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")
        ratio = statistics.median(seconds["larkpool"]) / statistics.median(seconds["baseline"])
        print(f"ratio: {ratio:.2f} (target 0.50), at load {os.getloadavg()[0]:.1f}")
        prove_detection(lab)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
