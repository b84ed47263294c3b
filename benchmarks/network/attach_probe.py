"""Runs on a shaped node, beside cni.py: times attaches by both, and prints the figures as JSON."""

import contextlib
import json
import os
import socket
import statistics
import struct
import subprocess
import sys
import time
import traceback
from pathlib import Path

import cni
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DaemonDownError

from larkpool.agent import shim

# The agent as it is, but for the query to the startd: both sides are timed with the job's identity known.
UNQUERYING_AGENT = "from larkpool.agent import __main__, startd; startd.running = lambda *_: {}; __main__.main()"
SHIM = f"""
import sys
sys.path.insert(0, {str(Path(shim.__file__).parent)!r})
import shim
shim._STARTER = "/bin/true"
shim.main()
"""


def update_socket(mbit):
    """What a startd hands a starter."""
    ad = [b'Name = "slot1_1@ep1"', b'MyAddress = "<127.0.0.1:1>"', b"Bandwidth = %d" % mbit]
    message = len(ad).to_bytes(8) + b"\0".join(ad) + b"\0"
    ours, theirs = socket.socketpair()
    ours.send(struct.pack("!BI", 1, len(message)) + message)
    ours.close()
    return theirs


class Larkpool:
    def prepare(self, name):
        self.socket = update_socket(3)

    def attach(self, name):
        verdict, namespace, _ = shim._ask(self.socket.fileno())
        assert verdict == b"attached"
        shim._enter(namespace)

    def detach(self, name):
        pass

    def cycle(self, name):
        with update_socket(3) as given:
            environment = {"CONDOR_INHERIT": f"1 <startd> 1 {given.fileno()}*"}
            subprocess.run([sys.executable, "-IS", "-c", SHIM], env=environment, pass_fds=[given.fileno()], check=True)


class WithJob(Larkpool):
    """A starter whose job is running, and not one that is transferring files."""

    def attach(self, name):
        super().attach(name)
        self.job = subprocess.Popen(["sleep", "600"])

    def detach(self, name):
        self.job.kill()
        self.job.wait()


class Cni:
    def prepare(self, name):
        cni.namespace("add", name)

    def attach(self, name):
        cni.add(name, 3)

    def detach(self, name):
        cni.delete(name)

    def cycle(self, name):
        self.prepare(name)
        self.attach(name)
        self.detach(name)


@contextlib.contextmanager
def attached(method, count):
    """Attach ``count`` processes at once. Yields the milliseconds until the last is done, and then ends them."""
    (go, start), (stay, leave), (results, report) = os.pipe(), os.pipe(), os.pipe()
    children = []
    for _ in range(count):
        if child := os.fork():
            children.append(child)
            continue
        try:
            os.close(start), os.close(leave)
            name = f"bench{os.getpid()}"
            method.prepare(name)
            os.write(report, b"r")
            os.read(go, 1)
            method.attach(name)
            os.write(report, struct.pack("d", time.monotonic()))
            os.read(stay, 1)
            method.detach(name)
            os._exit(0)
        except Exception:
            traceback.print_exc()
            os._exit(1)
    os.close(report)
    with open(results, "rb") as reports:
        reports.read(count)
        time.sleep(0.3)
        began = time.monotonic()
        os.close(start)
        yield (max(struct.unpack(f"{count}d", reports.read(8 * count))) - began) * 1000
    for descriptor in (leave, go, stay):
        os.close(descriptor)
    assert not any(os.waitpid(child, 0)[1] for child in children)


def median(method, count, rounds):
    times = []
    for _ in range(rounds):
        with attached(method, count) as elapsed:
            times.append(elapsed)
        time.sleep(count / 16)
    return statistics.median(times)


def cpu_seconds(pid):
    """With that of the commands that it ran."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:17])) / os.sysconf("SC_CLK_TCK")


def idle_cost(pid):
    time.sleep(30)
    before = cpu_seconds(pid)
    time.sleep(60)
    rss = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {"jobs": AGENT.ask("status")["jobs"], "rss_mb": rss / 1e6, "cpu_percent": (cpu_seconds(pid) - before) / 0.6}


def measure(method):
    figures = {"alone": median(method, 1, 21), "32 at once": median(method, 32, 5)}
    began = time.monotonic()
    for index in range(300):
        method.cycle(f"cycle{index}")
    figures["sustained"] = (time.monotonic() - began) / 300 * 1000
    with attached(method, 200):
        time.sleep(3)
        figures["with 200 ports"] = median(method, 1, 21)
    return figures


def main():
    subprocess.run(["systemctl", "stop", "larkpool-agent"], check=True)
    agent = subprocess.Popen([sys.executable, "-c", UNQUERYING_AGENT], stderr=subprocess.DEVNULL)
    try:
        for _ in range(300):
            time.sleep(0.1)
            with contextlib.suppress(DaemonDownError):
                if not AGENT.ask("status")["problem"]:
                    break
        if "--idle" in sys.argv:
            with attached(WithJob(), 250):
                print(json.dumps(idle_cost(agent.pid)))
            return
        figures = {"larkpool": measure(Larkpool())}
        time.sleep(10)
    finally:
        agent.terminate()
        agent.wait()
        subprocess.run(["systemctl", "start", "larkpool-agent"], check=True)
    # With OVS stopped, so that it doesn't spend CNI's processor time on watching CNI's devices.
    subprocess.run(["systemctl", "stop", "openvswitch-switch"], check=True)
    try:
        figures["cni"] = measure(Cni())
    finally:
        subprocess.run(["systemctl", "start", "openvswitch-switch"], check=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
