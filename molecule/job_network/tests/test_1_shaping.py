"""Jobs get the rate that they ask for."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from larkpool.lab import wait_until

IPERF = "iperf3 --json --time 2 --length 4k --client"
MEGABYTE = 1_000_000


def test_a_job_is_capped_both_ways_over_both_ip_versions(lab, node, near):
    wan = lab["wan"]
    runs = [f"{address} {way}" for address in (wan.address, wan.address6) for way in ("", "--reverse")]
    job = node.submit(
        "\n".join(f"{IPERF} {run} --port {5201 + index} >{index}.json" for index, run in enumerate(runs)),
        request_bandwidth=10,
    )
    ad = job.wait()
    received = [json.loads(job.read(f"{index}.json"))["end"]["sum_received"] for index in range(4)]
    for run in received:
        near(run["bits_per_second"] / 1e6, 10)
    assert 1 < ad["NetworkOutUsage"] / (received[0]["bytes"] + received[2]["bytes"]) < 1.5
    assert 1 < ad["NetworkInUsage"] / (received[1]["bytes"] + received[3]["bytes"]) < 1.3


def test_file_transfer_is_shaped_and_a_short_job_is_counted(node):
    job = node.submit(
        f"head -c {4 * MEGABYTE} /dev/zero >result",
        files={"data": "x" * 4 * MEGABYTE},
        transfer_input_files="data",
        request_bandwidth=8,
        request_disk=20_000,
    )
    ad = job.wait()
    for way in ("input", "output"):
        began, ended = (
            datetime.fromisoformat(re.search(rf"\) (\S+ \S+) {event} transferring {way}", job.read("log"))[1])
            for event in ("Started", "Finished")
        )
        assert (ended - began).seconds >= 3
    assert 4 * MEGABYTE < ad["NetworkInUsage"] < 4.6 * MEGABYTE
    assert 3.5 * MEGABYTE < ad["NetworkOutUsage"] < 6 * MEGABYTE


def test_streamed_output_is_capped_too(node):
    script = f"date +%s >began; head -c {2 * MEGABYTE} /dev/zero; echo $(( $(date +%s) - $(cat began) )) >took"
    job = node.submit(script, stream_output=True, request_bandwidth=2)
    job.wait()
    assert int(job.read("took")) >= 5


def test_a_job_cannot_make_the_agent_write_its_counts_elsewhere(node):
    node.host.write("/root/precious", "kept")
    node.run('ad="${_CONDOR_JOB_AD%/*}/.update.ad"; sleep 1; ln -sf /root/precious "$ad"; ping -c 2 wan')
    assert node.host.out("cat /root/precious") == "kept"


def test_a_reused_claim_gets_the_new_jobs_rate(ep1, start, near):
    # The first job holds every core, so the second can only follow it, on its claim.
    cores = {"request_cpus": 20}
    first = start(ep1, **cores, request_bandwidth=400)
    assert ep1.queue_of(first)["rate"] == 400
    second = ep1.submit("exec sleep 900", **cores, request_bandwidth=20)
    try:
        ep1.host.run(["pkill", "--parent", str(ep1.queue_of(first)["starter_pid"]), "sleep"])
        assert second.wait_running()["BandwidthProvisioned"] == 400
        assert ep1.queue_of(second)["rate"] == 20
        near(ep1.goodput(second), 20)
    finally:
        second.remove()
    # The next test's first job would otherwise inherit this claim, with every core.
    slots = ["condor_status", "-direct", ep1.advertised("MyAddress"), "-af", "DynamicSlot"]
    wait_until(lambda: "true" not in ep1.host.out(slots), "the claim to end")


def test_a_reservation_holds_against_jobs_that_ask_for_nothing(lab, ep1, start):
    reserved, greedy = start(ep1, request_bandwidth=9), start(ep1)
    lab.converge(variables={"job_network_bandwidth": 10}, args=["--limit=ep1"])
    try:
        for ports, way in (((5201, 5202), ""), ((5203, 5204), "--reverse")):
            with ThreadPoolExecutor() as pool:
                crowd = pool.submit(ep1.goodput, greedy, f"--parallel 16 --time 5 {way}", port=ports[0])
                kept = ep1.goodput(reserved, f"--time 4 {way}", port=ports[1])
            # An even split between the two jobs would be 5.3, and between the 17 streams 0.6.
            assert kept > 7
            assert 0.5 < crowd.result() < 6
    finally:
        lab.converge(args=["--limit=ep1"])
