"""The controller with 24,000 jobs: time from a job to its flows, rate beside a reactive controller, and a restart.

.venv/bin/python benchmarks/sdn/controller.py [NODES]

Each node has 64 dual-stack jobs, so a job is four flows on a real Open vSwitch. The agents are simulated.
"""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from scale.agents import subnets

from larkpool.lab import Lab, wait_until

HERE = Path(__file__).with_name("scale")
JOBS_EACH, SECONDS = 64, 20
PYTHON = "/opt/larkpool-controller/current/bin/python"
OFCTL = "ovs-ofctl -O OpenFlow13"
ISSUE = """\
import json, sys
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import *
key = new_key()
public, authority = public_key_of(key), Authority()
files = {f"ep{n}": authority.issue(Holder("agent", f"ep{n}"), public) for n in range(int(sys.argv[1]))}
print(json.dumps({**files, "key": key, "authority": authority.certificate.read_text()}))
"""
SOCKET = "run/larkpool-controller/control.sock"


def converge(lab, nodes, directory):
    site = yaml.safe_load((HERE / "inventory.yml").read_text())
    hosts = {f"ep{n}": {"job_network_subnets": [f"{subnets(n)[0]}0/24", f"{subnets(n)[1]}/64"]} for n in range(nodes)}
    site["execute_points"] = {"hosts": hosts, "vars": {"job_network_enabled": True, "job_network_mode": "routed"}}
    (directory / "site.yml").write_text(yaml.safe_dump(site))
    lab.converge(inventory=directory / "site.yml", args=["--limit=core"])
    for name, text in json.loads(lab["core"].out([PYTHON, "-c", ISSUE, str(nodes)])).items():
        (directory / f"{name}.pem").write_text(text)


def spawn(lab, script, *arguments):
    command = [*lab.wire.enter(), sys.executable, HERE / script, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def switch_state(core, nodes):
    """Nothing until every host has reported and the switch is in step."""
    status = {}
    with socket.socket(socket.AF_UNIX) as line, contextlib.suppress(OSError, ValueError):
        line.connect(f"/proc/{core.pid}/root/{SOCKET}")
        line.sendall(b'{"version": 1, "command": "status"}\n')
        status = json.loads(line.makefile().readline())
    return status.get("hosts_reporting", 0) > nodes and status["switches"][0]["in_step"] and status["switches"][0]


def megabytes(core):
    status = core.out("cat /proc/$(systemctl show --value --property=MainPID larkpool-controller)/status")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1000


def restart(lab, core, nodes, ends, tell):
    packets = spawn(lab, "packets.py", *ends, "steady")
    time.sleep(0.5)
    start = time.perf_counter()
    core.run("systemctl restart larkpool-controller")
    state = wait_until(lambda: switch_state(core, nodes), "the switch to be in step", interval=0.1)
    tell("in_step")
    seconds, counts = time.perf_counter() - start, json.loads(packets.communicate()[0])
    print(
        f"Restart: in step after {seconds:.1f} s, with {state['flow_mods']} flow changes and {megabytes(core):.0f} MB;",
        end=" ",
    )
    print(f"{counts['lost']} of {counts['sent']} packets lost")


def reactive_rate(lab, core, ends):
    core.write("/root/reactive.py", (HERE / "reactive.py").read_text())
    core.run(f"""set -e
        systemctl stop larkpool-controller larkpool-switch
        systemd-run --unit=reactive {PYTHON} /root/reactive.py
        ovs-vsctl set-controller lark-wan tcp:127.0.0.1:6633 -- set controller lark-wan max_backoff=1000
        for kind in udp udp6; do {OFCTL} add-flow lark-wan priority=50,$kind,tp_dst=9,actions=controller; done""")
    wait_until(lambda: "true" in core.out("ovs-vsctl get controller lark-wan is_connected"), "the baseline")
    try:
        return json.loads(spawn(lab, "packets.py", *ends, "first", SECONDS).communicate()[0])["rate"]
    finally:
        core.run(f"systemctl stop reactive; {OFCTL} del-flows lark-wan cookie=0/-1")


def measure(lab, nodes, directory):
    core = lab["core"]
    ends = [core.spec.port(1), core.spec.port(2)]
    converge(lab, nodes, directory)
    agents = spawn(lab, "agents.py", core.address, directory, nodes, JOBS_EACH)

    def tell(command):
        print(command, file=agents.stdin, flush=True)
        return json.loads(agents.stdout.readline())

    try:
        tell("in_step")
        print(f"{nodes * JOBS_EACH} jobs, {wait_until(lambda: switch_state(core, nodes), 'the flows')['flows']} flows")
        restart(lab, core, nodes, ends, tell)
        for rate in (100, 2000):
            found = tell(f"paced {rate} {SECONDS}")
            print(f"{found['rate']:.0f} jobs a second: p50 {found['p50']:.1f} ms, p99 {found['p99']:.1f} ms")
        ours, state = tell(f"flat_out {SECONDS}")["rate"], switch_state(core, nodes)
        counted = core.out(f"{OFCTL} dump-aggregate lark-wan cookie=0x4c00000000000000/0xff00000000000000")
        assert f"flow_count={4 * nodes * JOBS_EACH}" in counted, counted
        print(f"Packet-ins: {state['packet_ins']}. Most memory: {megabytes(core):.0f} MB")
        tell("isolate")
        print("With isolation on every node:")
        restart(lab, core, nodes, ends, tell)
    finally:
        agents.communicate()
    theirs = reactive_rate(lab, core, ends)
    print(f"Flat out: {ours:.0f} jobs a second; reactive: {theirs:.0f}; ratio {ours / theirs:.2f}")


def main():
    lab = Lab()
    with lab.borrowed(), tempfile.TemporaryDirectory() as directory:
        lab.up(HERE / "inventory.yml")
        measure(lab, int(sys.argv[1]) if sys.argv[1:] else 375, Path(directory))


if __name__ == "__main__":
    main()
