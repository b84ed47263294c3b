"""Controllers that die, return and stand by; a switch that restarts; nodes that die; addresses that are reused."""

import pytest

from larkpool.lab import wait_until

CONTROLLERS = ("cm1", "ap1")


@pytest.fixture
def outage(lab, in_step):
    """Stops every controller, and gives the function that brings them back."""

    def end():
        for name in CONTROLLERS:
            lab[name].run("systemctl start larkpool-controller")
        return in_step()

    in_step()
    for name in CONTROLLERS:
        lab[name].run("systemctl stop larkpool-controller")
    yield end
    end()


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_the_standby_takes_over_and_changes_no_flow(
    lab, tenants, world, in_step, ask, flows, steady_flows, conversation, signal
):
    before, active = steady_flows(), in_step()["controller"]
    (standby,) = set(CONTROLLERS) - {active}
    conversation(tenants["ep2", "user1"], world[0])
    if signal == "KILL":
        lab[active].run("systemctl stop --signal=KILL larkpool-controller")
    else:
        lab[active].run("systemctl kill --signal=STOP larkpool-controller")

    def has_taken_over():
        status = ask(lab[standby], "controller", "status")
        return (
            status["active"] == standby and not status["hosts_silent"] and status["switches"][0]["in_step"] and status
        )

    try:
        status = wait_until(has_taken_over, f"{standby} to take over", 90)
    finally:
        lab[active].run("systemctl kill --signal=CONT larkpool-controller; systemctl start larkpool-controller")
    assert flows() == before
    assert status["switches"][0]["flow_mods"] == 0
    wait_until(
        lambda: (ask(lab[active], "controller", "status") or {}).get("active") == standby, f"{active} to stand by"
    )


def test_with_no_controller_jobs_start_and_no_address_passes_its_rights_on(
    lab, start, world, flows, steady_flows, request
):
    steady_flows()
    gone = start("ep2", "user1")
    wait_until(lambda: any(f"={gone.addresses[0]} " in flow for flow in flows()), "the job's flows")
    before = flows()
    end_outage = request.getfixturevalue("outage")
    gone.end()
    lab["ep2"].run("systemctl restart larkpool-agent")
    # More jobs than the node has addresses.
    script = "ip -o -4 address show dev eth0"
    jobs = [lab["ap1"].submit(script, user="user2", requirements='Machine == "ep2"') for _ in range(14)]
    used = {job.wait() and job.read().split()[3].partition("/")[0] for job in jobs}
    assert len(used) < len(jobs)
    assert gone.addresses[0] not in used
    newcomer = start("ep2", "user2")
    newcomer.reaches_all(world)
    assert flows() == before

    wait_until(lambda: len(lab["ep2"].out("ls /run/larkpool/jobs").split()) == 4, "the short jobs' ports to go")
    (switch,) = end_outage()["switches"]
    wait_until(
        lambda: not lab["ep2"].ok(f"test -e /run/larkpool/jobs/{gone.namespace[5:]}.json"), "the address's release"
    )
    assert len(before - flows()) == len(flows() - before) == 4
    assert switch["flow_mods"] == 8


def test_a_project_behind_nat_keeps_its_share_with_no_controller(outage, start, near):
    near(start("ep1", "user2").goodput(5203), 4)


def test_a_switch_that_restarts_forwards_with_no_controller(
    lab, tenants, world, flows, steady_flows, conversation, near, request
):
    before = steady_flows()
    end_outage = request.getfixturevalue("outage")
    conversation(tenants["ep1", "user1"], world[0])
    lab["core"].run("systemctl kill --signal=KILL ovs-vswitchd; systemctl restart ovs-vswitchd")
    tenants["ep3", "user2"].reaches_all(world)
    end_outage()
    assert flows() == before
    near(tenants["ep3", "user2"].goodput(5203), 4)


def test_what_others_change_on_the_switch_is_mended(lab, tenants, flows, steady_flows, near):
    before, core = steady_flows(), lab["core"]
    core.run("ovs-ofctl -O OpenFlow13 del-flows lark-wan; ip link delete lark-wan-out; nft flush ruleset")
    wait_until(lambda: flows() == before, "the flows to return")
    wait_until(
        lambda: core.ok("tc filter show dev eth2 | grep -q lark-wan-out && nft list ruleset | grep -q dscp"), "queues"
    )
    near(tenants["ep2", "user2"].goodput(5203), 4)
    core.run(f"ovs-ofctl -O OpenFlow13 mod-flows lark-wan ip,nw_src={tenants['ep2', 'user2'].addresses[0]},actions=1")
    assert lab.converge(args=["--limit=sdn_controllers"]).changed
    assert flows() == before
    core.run("ovs-ofctl -O OpenFlow13 --strict mod-flows lark-wan priority=1,ip,in_port=2,actions=drop")
    wait_until(lambda: lab["cm1"].ok("ping -4 -c 1 -W 1 wan"), "the switch to forward again", 30)


def test_a_dead_nodes_entries_expire(lab, tenants, flows, steady_flows, in_step):
    before, address = steady_flows(), tenants["ep3", "user1"].addresses[0]
    lab["ep3"].run("systemctl stop larkpool-agent")
    try:
        assert flows() == before
        wait_until(lambda: not any(f"={address} " in flow for flow in flows()), "the node's flows to expire", 60)
    finally:
        lab["ep3"].run("systemctl start larkpool-agent")
    in_step()
    assert flows() == before
