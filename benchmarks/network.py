"""Job networking: accuracy, guarantees, delay, attach time, job rate and the agent's cost.

.venv/bin/python benchmarks/network.py [goodput] [guarantee] [delay] [attach] [agent] [jobs]
"""

import json
import re
import statistics
import sys
import time
from pathlib import Path

from larkpool.lab import Lab, wait_until

HERE = Path(__file__).with_name("network")
PAYLOAD_SHARE = 0.956
WAYS = {"out": "", "in": "--reverse"}


def on(node):
    return {"requirements": f'regexp("^{node}", Machine)'}


def iperf(rate, way, port=5201, seconds=10, streams=1):
    # iperf3 counts whole blocks, so a block must be small beside a second's worth.
    block = min(128, max(1, rate // 2))
    options = f"--port {port} --time {seconds} --length {block}k --parallel {streams} {WAYS[way]}"
    return f"iperf3 -4 --json --get-server-output --client wan {options}"


def received(report):
    """The receiver's Mbit/s in each whole second."""
    receiver = report if report["start"]["test_start"]["reverse"] else report["server_output_json"]
    return [each["sum"]["bits_per_second"] / 1e6 for each in receiver["intervals"] if each["sum"]["seconds"] > 0.9]


def finish(job):
    job.wait()
    return received(json.loads(job.read()))


def goodput(lab):
    print("Goodput, against 95.6% of the request: over 10 s, and in the first second")
    # The userspace datapath polls every port for every few packets, so idle ports take from its top rate.
    lab.converge(variables={"job_network_ready_namespaces": 2})
    for rate in (1, 10, 100, 500):
        for way in WAYS:
            seconds = finish(lab["cm1"].submit(iperf(rate, way, seconds=10), request_bandwidth=rate, **on("ep1")))
            whole, first = (each / rate / PAYLOAD_SHARE - 1 for each in (statistics.mean(seconds), seconds[0]))
            print(f"  {rate:>3} Mbit/s {way:<3}  {whole:+.1%}  {first:+.1%}")
    lab.converge()


def guarantee(lab):
    print("Share of its goodput that each reserved job keeps")
    cases = {
        "1 and 9 of 10": (10, [(1, 1), (9, 1)]),
        "9 of 10, beside 16 unreserved streams": (10, [(9, 1), (0, 16)]),
        "90 of 100, beside 16 unreserved streams": (100, [(90, 1), (0, 16)]),
    }
    for name, (bandwidth, loads) in cases.items():
        wait_until(lambda: "Claimed" not in lab["cm1"].out("condor_status -af State"), "an idle pool")
        lab.converge(variables={"job_network_bandwidth": bandwidth})
        for way in WAYS:
            start = f"until [ $(date +%s) -ge {int(time.time()) + 7} ]; do sleep 0.05; done\n"
            jobs = [
                lab["cm1"].submit(
                    start + iperf(rate, way, 5201 + index, 12, streams), request_bandwidth=rate, **on("ep1")
                )
                for index, (rate, streams) in enumerate(loads)
            ]
            means = [statistics.mean(finish(job)) for job in jobs]
            shown = (
                f"{mean / rate / PAYLOAD_SHARE:.1%}" if rate else f"(the others: {mean:.2f} Mbit/s)"
                for mean, (rate, _) in zip(means, loads, strict=True)
            )
            print(f"  {name}, {way}: {' '.join(shown)}")
    wait_until(lambda: "Claimed" not in lab["cm1"].out("condor_status -af State"), "an idle pool")
    lab.converge()


def delay(lab):
    print("Round trip added under load at 100 Mbit/s, mean ms (and goodput)")
    ep1, ep2, wan = lab["ep1"], lab["ep2"], lab["wan"]
    ep2.write("/root/cni.py", (HERE / "cni.py").read_text())
    ep2.run("python3 -c \"import cni; cni.namespace('add', 'delay'); cni.add('delay', 100)\"")
    wan.run(f"ip route replace 10.79.0.0/22 via {ep2.address}")
    job = lab["cm1"].submit("exec sleep 900", request_bandwidth=100, **on("ep1"))
    job.wait_running()
    (queue,) = lab.module("ep1", "larkpool.htcondor.job_queue_info", {"job": job.id}).result("ep1")["jobs"]

    def added(host, namespace, load):
        ping = "ping -4 -q -i 0.02 -c 400 wan"
        script = f"{ping}; {load} >/tmp/load.json & sleep 1; {ping}; wait"
        idle, busy = re.findall(r"= [\d.]+/([\d.]+)/", host.out(["ip", "netns", "exec", namespace, "sh", "-c", script]))
        return float(busy) - float(idle), statistics.mean(received(json.loads(host.out("cat /tmp/load.json"))))

    for control in ("bbr", "reno"):
        for way in WAYS:
            load = f"{iperf(100, way)} --congestion {control}"
            (ours, our_rate), (theirs, their_rate) = added(ep1, queue["namespace"], load), added(ep2, "delay", load)
            print(
                f"  {control:<5} {way:<3}  Larkpool {ours:.1f} ({our_rate:.1f})  CNI {theirs:.1f} ({their_rate:.1f})"
                f"  ratio {ours / theirs:.2f}"
            )
    job.remove()
    ep2.run("python3 -c \"import cni; cni.delete('delay')\"")


def probe(lab, *options):
    for name in ("cni.py", "attach_probe.py"):
        lab["ep1"].write(f"/root/{name}", (HERE / name).read_text())
    return json.loads(lab["ep1"].out(["/opt/larkpool/current/bin/python", "attach_probe.py", *options], timeout=1200))


def attach(lab):
    print("Attach, median ms; 'sustained' is the mean of 300 whole cycles from process start, with refill and teardown")
    lab.converge(variables={"job_network_ready_namespaces": 64})
    figures = probe(lab)
    for case, ours in figures["larkpool"].items():
        theirs = figures["cni"][case]
        print(f"  {case:<15} Larkpool {ours:6.1f}  CNI {theirs:6.1f}  ratio {ours / theirs:.2f}")
    lab.converge()


def agent(lab):
    idle = probe(lab, "--idle")
    print(f"Agent with {idle['jobs']} jobs: {idle['rss_mb']:.0f} MB, {idle['cpu_percent']:.2f}% of a core")


def jobs(lab):
    print("200 no-op jobs on 8 slots, seconds from the first start to the last end, median of 3")

    def run(node, request):
        wait_until(lambda: "Claimed" not in lab["cm1"].out("condor_status -af State"), "an idle pool")
        lines = ["executable = /bin/true", "should_transfer_files = yes", "request_memory = 64", "request_disk = 1024"]
        lines += [f"requirements = {on(node)['requirements']}", "log = noop.log", *request, "queue 200"]
        lab["cm1"].run("rm -f noop.log; condor_submit -", input="\n".join(lines), user="user1")
        wait_until(lambda: lab["cm1"].ok("grep -q ^040 noop.log", user="user1"), "the first job", interval=0.05)
        began = time.monotonic()
        lab["cm1"].run("condor_wait noop.log", user="user1", timeout=900)
        return time.monotonic() - began

    cases = {
        "without job networking": ("ep2", []),
        "no request": ("ep1", []),
        "10 Mbit/s each": ("ep1", ["request_bandwidth = 10"]),
    }
    rounds = [{name: run(*case) for name, case in cases.items()} for _ in range(3)]
    times = {name: statistics.median(each[name] for each in rounds) for name in cases}
    for name, seconds in times.items():
        print(f"  {name:<24} {seconds:5.1f}  {times['without job networking'] / seconds:.0%} of the rate")


def main():
    parts = {part.__name__: part for part in (goodput, guarantee, delay, attach, agent, jobs)}
    chosen = [parts[name] for name in sys.argv[1:] or parts]
    sys.stdout.reconfigure(line_buffering=True)
    lab = Lab("bench-network")
    try:
        lab.up(HERE / "inventory.yml")
        lab.converge()
        for part in chosen:
            part(lab)
    finally:
        lab.down()


if __name__ == "__main__":
    main()
