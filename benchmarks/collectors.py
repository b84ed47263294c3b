"""What 24,000 slots cost a single collector, and each collector of a tree, side by side.

.venv/bin/python benchmarks/collectors.py [WORKERS]

Each simulated worker has a token of its own, opens a session and sends 64 copies of a real slot's ad over it. Senders
and collectors share this machine's cores, so the rate by the clock says little. The figure to go by is each daemon's
CPU time: a collector has one thread, so its inverse is the most that the daemon can take on a core of its own.
"""

import os
import sys
import time
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.collector_tree import (
    WORKERS_PER_CHILD,
    WORKERS_WITHOUT_CHILD,
)

from larkpool.lab import Lab, wait_until

INVENTORY = Path(__file__).with_name("collectors") / "inventory.yml"
SLOTS = 64
WORK = "/var/tmp/collectors"
UPDATE_INTERVAL = 300
LAYOUTS = {"single": [""], "tree": ["?sock=collector1", "?sock=collector2"]}
OWN = ("Name", "Machine", "SlotID", "AuthenticatedIdentity", "AuthenticationMethod", "LastHeardFrom", "Updates")
CLAIMS = "-authz READ -authz ADVERTISE_STARTD -authz ADVERTISE_MASTER"

# Arguments: the worker's number, its collector, its slots and the round. Each ad differs as a busy slot's would.
SEND = f"""
awk -v worker="w$1" -v slots="$3" -v round="$4" -v seed="$1$4" '{{ad = ad $0 "\\n"}} END {{
    srand(seed)
    for (n = 1; n <= slots; n++) {{
        printf "%sName = \\"slot%d@%s\\"\\nMachine = \\"%s\\"\\n", ad, n, worker, worker
        printf "SlotID = %d\\nRound = %d\\n", n, round
        printf "ClaimId = \\"<10.77.0.14:9618>#%d#%d#%.9f\\"\\n", round, n, rand()
        split("LoadAvg CondorLoadAvg CpusUsage MemoryUsage DiskUsage ImageSize MyCurrentTime JobStart", busy)
        for (each in busy) printf "%s = %d\\n", busy[each], rand() * 1000000
        print ""
    }}
}}' {WORK}/slot | _CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY={WORK}/tokens/w$1 \\
    condor_advertise -pool "$2" -tcp -multiple UPDATE_STARTD_AD >/dev/null
"""


class Bench:
    def __init__(self, lab, workers):
        self.manager, self.sender, self.workers, self.round = lab["cm1"], lab["ep1"], workers, 0
        self.top = self.manager.out("condor_config_val LARKPOOL_OWN_COLLECTOR")
        listing = self.manager.out("pgrep -a -P $(pgrep -x condor_master) 'condor_(collec|shared)'").splitlines()
        self.pids = {self._daemon(line): line.split()[0] for line in listing}

    @staticmethod
    def _daemon(line):
        return "shared port" if "shared_port" in line else line.split()[-1] if "-sock" in line else "top"

    def prepare(self):
        ad = self.manager.out("condor_status -long slot1@ep1").splitlines()
        slot = "".join(f"{line}\n" for line in ad if not line.startswith(tuple(f"{name} " for name in OWN)))
        self.sender.write(f"{WORK}/slot", slot)
        self.sender.write(f"{WORK}/send", SEND)
        mint = f"for n in $(seq {self.workers}); do condor_token_create -key POOL -identity w$n@_execute {CLAIMS}; done"
        store = f"umask 77; n=0; while read t; do d={WORK}/tokens/w$((n += 1)); mkdir -p $d; echo $t >$d/token; done"
        self.sender.run(store, input=self.manager.out(mint) + "\n")
        print(f"{self.workers} workers of {SLOTS} slots; an ad has {len(ad)} attributes in {len(slot):,} bytes")

    def cpu(self):
        stats = self.manager.out(["cat", *(f"/proc/{pid}/schedstat" for pid in self.pids.values())]).splitlines()
        return {daemon: int(line.split()[0]) / 1e9 for daemon, line in zip(self.pids, stats, strict=True)}

    def send(self, sockets, slots):
        """The seconds by the clock, and of each daemon's CPU, until the top has every ad."""
        self.round += 1
        calls = [f"{n + 1} {self.top}{sockets[n % len(sockets)]} {slots} {self.round}\n" for n in range(self.workers)]
        samples, began = [self.cpu()], time.monotonic()
        self.sender.run(f"xargs -P 2 -L 1 sh {WORK}/send", input="".join(calls), timeout=900)

        def quiet():
            samples.append(self.cpu())
            return sum(samples[-1].values()) - sum(samples[-2].values()) < 0.005

        wait_until(quiet, "the collectors to catch up", interval=0.2)
        seconds = time.monotonic() - began
        arrived = self.manager.out(["condor_status", "-constraint", f"Round == {self.round}", "-af", "Round"]).split()
        assert len(arrived) == self.workers * slots, f"{len(arrived)} of {self.workers * slots} ads arrived"
        return seconds, {daemon: samples[-1][daemon] - samples[0][daemon] for daemon in self.pids}

    def measure(self, layout):
        """The CPU seconds that an update and a new session cost each daemon, from rounds of 1 and of 64 slots."""
        sockets = LAYOUTS[layout]
        self.send(sockets, SLOTS)  # from here on an ad replaces one, as in a running pool
        _, few = self.send(sockets, 1)
        seconds, many = self.send(sockets, SLOTS)
        print(f"{layout}: {self.workers * SLOTS / seconds:,.0f} updates/s by the clock, senders included")
        costs = {}
        for daemon in ["shared port", "top", *(socket.partition("=")[2] for socket in sockets if socket)]:
            workers = self.workers / (1 if daemon in ("top", "shared port") else len(sockets))
            update = max(0, many[daemon] - few[daemon]) / (workers * (SLOTS - 1))
            costs[daemon] = update, max(0, few[daemon] / workers - update)
            limit = "" if daemon == "shared port" else f", so at most {1 / update:,.0f} updates/s"
            print(f"  {daemon:<12} {costs[daemon][1] * 1e3:.2f} ms a session, {update * 1e3:.3f} ms an update{limit}")
        return costs


def main(workers=375):
    lab = Lab()
    with lab.borrowed():
        lab.up(INVENTORY)
        lab.converge()
        bench = Bench(lab, workers)
        bench.prepare()
        single, tree = (bench.measure(layout) for layout in LAYOUTS)
    for layout, (update, _) in (("single", single["top"]), ("tree", tree["top"])):
        print(f"{layout}: {workers * SLOTS:,} slots keep the top {workers * SLOTS * update / UPDATE_INTERVAL:.1%} busy")
    # After a manager's restart each worker's master and startd open a session, and all its slots report.
    for what, most, (update, session) in (
        ("a single collector", WORKERS_WITHOUT_CHILD, single["top"]),
        ("a child", WORKERS_PER_CHILD, tree["collector1"]),
    ):
        print(f"{what} hears {most} such workers in {most * (2 * session + SLOTS * update):.1f} s; a daemon waits 20 s")
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
