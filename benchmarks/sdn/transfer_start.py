"""From the server's opening a file until the transfer is in its queue, with real clients, controller and switch.

.venv/bin/python benchmarks/sdn/transfer_start.py [SAMPLES]

A transfer is in its queue once the switch has flows for both directions of every stream, and the queue has sent a
packet. Neither end is the watcher's word, and the time to connect the streams counts. Two more transfers run meanwhile.
"""

import contextlib
import json
import math
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

from larkpool.lab import Lab

INVENTORY = Path(__file__).parents[2] / "molecule/sdn/inventory"
QUEUE, FILE = "test2", "/test2/start"
CASES = {
    "gridftp": (1, f"globus-url-copy gsiftp://xfer1{FILE} /dev/null"),
    "gridftp, 4 streams": (4, f"globus-url-copy -p 4 gsiftp://xfer1{FILE} /dev/null"),
    "xrootd": (1, f"xrdcp -sf root://xfer1/{FILE} /dev/null"),
    "xrootd, 4 streams": (4, f"xrdcp -sf --streams 3 root://xfer1/{FILE} /dev/null"),
}
BACKGROUND = (
    "globus-url-copy -p 4 gsiftp://xfer1/test1/start /dev/null",
    "xrdcp -sf root://xfer1//test3/start /dev/null",
)
# The probes print an event and its time. Containers share this machine's monotonic clock.
OPENS = f"""
import ctypes, os, time
libc = ctypes.CDLL(None)
events = libc.inotify_init()
assert libc.inotify_add_watch(events, b"{FILE}", 0x20) >= 0
print("ready", 0, flush=True)
while os.read(events, 4096):
    print("open", time.monotonic(), flush=True)
"""
SWITCH = """
import os, select, socket, struct, subprocess, sys, time
number = int(sys.argv[1])
kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM)
# RTM_GETTCLASS, as a request with an echo.
ask = struct.pack("=IHHII4xiI8x", 36, 42, 9, 0, 0, socket.if_nametoindex(sys.argv[2]), 0x10001 + number)
def sent():
    kernel.send(ask)
    data = kernel.recv(4096)[36:]
    while (head := struct.unpack_from("=HH", data))[1] != 3:  # TCA_STATS
        data = data[(head[0] + 3) & ~3:]
    return data[4:12]
command = ["ovs-ofctl", "-O", "OpenFlow13", "monitor", "lark-wan", "watch:!initial"]
flows = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout.fileno()
rest, ours, before = b"", set(), sent()
while True:
    if select.select([flows], [], [], None if before is None or not ours else 0.001)[0]:
        *lines, rest = (rest + (os.read(flows, 1 << 16) or sys.exit("the monitor ended"))).split(b"\\n")
        for line in lines:
            match = next((word for word in line.split() if b"tp_src" in word), None)
            if b"event=ADDED" in line and b"set_queue:%d," % number in line:
                ours.add(match)
                print("flow", time.monotonic(), flush=True)
            elif b"event=DELETED" in line and match in ours:
                ours.remove(match)
                if not ours:
                    before = sent()
                    print("clear", 0, flush=True)
            elif b"reply" in line and b"xid=0x0)" not in line:
                print("ready", 0, flush=True)
    if ours and before not in (None, sent()):
        before = None
        print("packet", time.monotonic(), flush=True)
"""


@contextlib.contextmanager
def running(host, command, user="root", events=None):
    argv = host.argv(["timeout", "--foreground", "1800", *command], user)
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True) as process:
        reader = threading.Thread(target=lambda: [events.put(line.split()) for line in process.stdout if events])
        reader.start()
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            reader.join()


def collect(events, excuse=lambda seen: False, **wanted):
    """The times of the next events, by kind, once there are as many of each as wanted."""
    seen = {}
    while any(len(seen.get(kind, ())) < count for kind, count in wanted.items()):
        try:
            kind, moment = events.get(timeout=15)
        except queue.Empty:
            if excuse(seen):
                return seen
            raise SystemExit(f"waited 15 s for {wanted}, and saw {seen}") from None
        seen.setdefault(kind.decode(), []).append(float(moment))
    return seen


def summary(delays):
    ranked = sorted(delays)
    shares = {"median_ms": 0.5, "p99_ms": 0.99, "max_ms": 1}
    return {"samples": len(ranked)} | {
        name: round(1000 * ranked[math.ceil(share * len(ranked)) - 1], 1) for name, share in shares.items()
    }


def measure(lab, samples=100):
    server, switch, client = lab["xfer1"], lab["core"], lab["wan"]
    files = [f"/test{number}/start" for number in (1, 2, 3)]
    server.run(["truncate", "--size=10G", *files])
    find = f"ovs-vsctl --bare --columns=external_ids find queue external_ids:larkpool-name={QUEUE}"
    ids = [dict(word.split("=") for word in line.split()) for line in switch.out(find).splitlines() if line]
    (outbound,) = (each for each in ids if each["larkpool-device"] == "lark-wan-out")
    events, delays = queue.Queue(), {name: [] for name in CASES}

    def has_fewer_streams(seen):
        """Now and then xrdcp gives a stream up before it is bound, and goes on without it."""
        connections = client.out("ss -Htne state established dport = :1094").count("uid:2001 ")
        return "packet" in seen and len(seen["flow"]) == 2 * connections

    with contextlib.ExitStack() as stack:
        stack.callback(server.run, ["rm", *files])
        stack.enter_context(running(server, ["python3", "-c", OPENS], events=events))
        probe = ["python3", "-c", SWITCH, outbound["larkpool-queue"], outbound["larkpool-device"]]
        stack.enter_context(running(switch, probe, events=events))
        collect(events, ready=2)
        for command in BACKGROUND:
            stack.enter_context(running(client, command.split(), "user2"))
        for _ in range(samples):
            for name, (streams, command) in CASES.items():
                with running(client, command.split(), "user1"):
                    seen = collect(events, has_fewer_streams, open=1, flow=2 * streams, packet=1)
                delays[name].append(max(*seen["flow"], *seen["packet"]) - seen["open"][0])
                collect(events, clear=1)
    everything = [delay for found in delays.values() for delay in found]
    return {**summary(everything), "cases": {name: summary(found) for name, found in delays.items()}}


def main():
    lab = Lab()
    with lab.borrowed():
        lab.up(INVENTORY)
        lab.converge(args=["--limit", "sdn_controllers,sdn_switches,transfer_servers"])
        print(json.dumps(measure(lab, *map(int, sys.argv[1:2])), indent=2))


if __name__ == "__main__":
    main()
