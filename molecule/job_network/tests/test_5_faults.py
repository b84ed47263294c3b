"""Whatever dies, running jobs keep their limits, no job runs unshaped, and nothing leaks."""

import random
import time

import pytest

from larkpool.lab import wait_until

OVS = "openvswitch-switch ovs-vswitchd ovsdb-server"


def test_jobs_keep_their_limits_without_the_agent_and_new_ones_wait(ep1, start, undisturbed):
    running, ending = start(ep1, request_bandwidth=10), start(ep1)
    ep1.host.run("systemctl kill --signal KILL larkpool-agent; systemctl stop larkpool-agent")
    try:
        wait_until(lambda: "agent is not running" in ep1.advertised("LarkpoolNetworkProblem"), "the node to say why")
        ending.remove()
        waiting = ep1.submit("true", user="user2")
        namespace = ep1.host.out("grep -l '\"limit\": 10000000' /run/larkpool/jobs/* | grep -o '[0-9]*'").split()[-1]
        output = ep1.host.out(f"ip netns exec larkj{namespace} iperf3 -c wan -t 4 -l 4k -f m | grep receiver")
        assert 6 < float(output.split()[6]) < 10
        assert not waiting.ad().get("NumShadowStarts")
    finally:
        ep1.host.run("systemctl start larkpool-agent")
    assert waiting.wait()["ExitCode"] == 0
    assert ep1.queue_of(running)["rate"] == 10
    undisturbed(running)
    running.remove()
    ep1.assert_nothing_leaks()


def test_a_node_without_ovs_says_so_and_its_jobs_go_on_afterwards(ep1, start, undisturbed):
    job = start(ep1, request_bandwidth=10)
    ep1.host.run(f"systemctl stop {OVS}")
    try:
        wait_until(lambda: "ovs" in ep1.advertised("LarkpoolNetworkProblem"), "the node to say why")
    finally:
        ep1.host.run(f"systemctl start {OVS}")
    ep1.wait_healthy()
    ep1.assert_capped(job, 10)
    undisturbed(job)


def test_a_dead_startd_leaves_nothing_behind(ep1, start):
    job = start(ep1, request_bandwidth=10)
    starter = ep1.queue_of(job)["starter_pid"]
    ep1.host.run("pkill -KILL -x condor_startd")
    wait_until(lambda: not ep1.host.ok(["kill", "-0", str(starter)]), "the master to end the orphans")
    job.remove()
    ep1.assert_nothing_leaks()
    ep1.run("true")


def test_kills_at_random_moments_lose_no_job_and_leak_nothing(lab, ep2):
    probe = "ip -o address show dev eth0 | grep -q 10.255.24"
    jobs = [ep2.submit(f"PATH=/usr/bin:/usr/sbin; {probe}", request_bandwidth=rate) for rate in [0, 5] * 15]
    chance = random.Random(2)
    for unit in ("larkpool-agent", "ovs-vswitchd", "larkpool-agent", "ovsdb-server", "larkpool-agent"):
        time.sleep(chance.uniform(0.2, 1.5))
        ep2.host.run(["systemctl", "kill", "--signal", "KILL", unit], check=False)
    assert [job.wait()["ExitCode"] for job in jobs] == [0] * len(jobs)
    ep2.assert_nothing_leaks()


@pytest.mark.parametrize(
    "damage",
    [
        "ovs-vsctl remove qos $(ovs-vsctl get port lark-in qos) queues {queue}",
        "ovs-vsctl clear port lark-out qos",
        "ovs-vsctl del-br larkpool0",
        "ip link delete lark-gw",
    ],
)
def test_the_agent_mends_damage_by_itself(ep1, start, damage):
    job = start(ep1, request_bandwidth=10)
    assert not ep1.ask("status", survey=True)["drift"]
    ep1.host.run(damage.format(queue=ep1.queue_of(job)["queue"]))

    def mended():
        status = ep1.ask("status", survey=True)
        return not status["drift"] and not status["problem"]

    wait_until(mended, "the agent to mend it")
    ep1.assert_capped(job, 10)


def test_a_run_notices_what_the_agent_has_not_mended_yet(lab, ep1, start):
    job = start(ep1, request_bandwidth=10)
    assert not lab.converge(args=["--limit=ep1"]).changed
    # A new agent won't look for a minute.
    ep1.restart_agent()
    ep1.host.run(f"tc qdisc delete dev lark-out parent 1:{ep1.queue_of(job)['queue'] + 1:x}")
    actions = lab.converge(args=["--limit=ep1"]).result("ep1", "Run the agent")["actions"]
    assert actions == [f"mend: the kernel lacks the queue of {ep1.queue_of(job)['namespace']}"]
