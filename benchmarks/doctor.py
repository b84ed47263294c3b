"""Doctor's command and playbook beside a no-change run of `site`, in turns. The target is no longer than that run.

.venv/bin/python benchmarks/doctor.py [ROUNDS [INVENTORY]]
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

PLAIN_POOL = Path(__file__).with_name("converge") / "inventory.yml"
COMMANDS = {
    "site": ["ansible-playbook", "larkpool.htcondor.site"],
    "playbook": ["ansible-playbook", "larkpool.htcondor.doctor"],
    "command": ["larkpool", "doctor"],
}


def timed(lab, name):
    settings = environment() | {"ANSIBLE_SSH_ARGS": f"-F {lab.ssh_config}"}
    command = [*COMMANDS[name], "-i", lab.inventory]
    started = time.monotonic()
    done = subprocess.run(command, env=settings, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    return time.monotonic() - started, done


def prove_detection(lab):
    host = next(host for host in lab.hosts.values() if host.ok("pgrep -x condor_startd"))
    stray = "/etc/condor/config.d/99-stray.conf"
    host.write(stray, "SLOT_TYPE_1 = 50%\n")
    try:
        for name in ("playbook", "command"):
            done = timed(lab, name)[1]
            assert done.returncode and f"config.overridden on {host.name}" in done.stdout, done.stdout
    finally:
        host.run(["rm", stray])
    print("The same runs found a knob that a stray file overrides.")


def main(rounds="7", inventory=PLAIN_POOL):
    lab = Lab()
    with lab.borrowed():
        lab.up(inventory)
        lab.converge()
        seconds = {name: [] for name in COMMANDS}
        for _ in range(int(rounds)):
            for name, times in seconds.items():
                took, done = timed(lab, name)
                if done.returncode or re.search(r"changed=[1-9]", done.stdout):
                    sys.exit(done.stdout + done.stderr)
                times.append(took)
        print(f"{len(lab.hosts)} hosts, at load {os.getloadavg()[0]:.1f}; the target is a ratio of 1 or less")
        for name, times in seconds.items():
            median = statistics.median(times)
            ratio = median / statistics.median(seconds["site"])
            print(f"{name}: median {median:.2f} s ({min(times):.2f} to {max(times):.2f}), ratio {ratio:.2f}")
        prove_detection(lab)


if __name__ == "__main__":
    main(*sys.argv[1:])
