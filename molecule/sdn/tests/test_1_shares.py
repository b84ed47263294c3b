"""Each project's share of the link, in each address mode."""

import pytest

from larkpool.lab import wait_until

WAN_QUEUE, SDN_INFO = "larkpool.htcondor.wan_queue", "larkpool.htcondor.sdn_info"


@pytest.mark.parametrize("node", ["ep1", "ep2", "ep3"], ids=["nat", "routed", "bridged"])
@pytest.mark.parametrize(("first", "second"), [("-4", "-6 --reverse"), ("-4 --reverse", "-6")])
def test_projects_get_their_shares_both_ways_over_both_ip_versions(tenants, together, near, node, first, second):
    cms, other = together(
        lambda: tenants[node, "user1"].goodput(5201, first), lambda: tenants[node, "user2"].goodput(5202, second)
    )
    near(cms, 8)
    near(other, 4)


def test_a_job_cannot_pick_its_queue_by_source_port_or_dscp(tenants, info, near):
    queues = {each["name"]: each["number"] for each in info()["queues"]}
    why = info(job=tenants["ep1", "user1"].job.id)["jobs"][0]["why"]
    port_of_cms = int(why.rpartition(" ")[2].partition("-")[0]) + 1
    near(tenants["ep1", "user2"].goodput(5203, f"-4 --cport {port_of_cms} --dscp {queues['cms']}"), 4)


def test_idle_share_is_lent_and_a_change_breaks_no_connection(lab, tenants, world, conversation, together, near, ask):
    other = tenants["ep1", "user2"]
    conversation(other, world[0])
    lend = {"name": "Other", "max_rate": "20Mbit"}
    checked = lab.module("core", WAN_QUEUE, lend, args=["--check", "--diff"]).result("core")
    assert (checked["diff"][0]["before"]["max_rate"], checked["diff"][0]["after"]["max_rate"]) == (4, 20)
    try:
        assert lab.module("core", WAN_QUEUE, lend).changed
        near(other.goodput(5203), 20)
        cms, lent = together(
            lambda: tenants["ep2", "user1"].goodput(5201), lambda: other.goodput(5203, "--parallel 16")
        )
        near(cms, 8)
        assert lent > 6
        converged = lab.converge(args=["--limit=core"])
        assert not converged.changed
        assert "wan_queue name=other state=planned" in " ".join(converged.output.split())
        refused = lab.module("core", WAN_QUEUE, {"name": "other", "rate": 19}, check=False).result("core")
        assert "the guarantees add up to 35.2 Mbit/s" in refused["msg"]
    finally:
        ask(lab["core"], "switch", "queue", name="other", rate=None, max_rate=None, planned=True, apply=True)
    near(other.goodput(5203), 4)


def test_unclassified_traffic_passes_a_project_that_floods_the_link(lab, tenants, together, ask):
    rates = {"rate": None, "max_rate": 24_000_000, "apply": True}
    ask(lab["core"], "switch", "queue", name="cms", planned=False, **rates)
    try:
        flood = "--udp --bitrate 40M --length 1200"
        _, pings = together(
            lambda: tenants["ep2", "user1"].goodput(5201, flood),
            lambda: lab["cm1"].out("ip neighbour flush dev eth0; ping -c 20 -i 0.1 -W 5 -q wan"),
        )
    finally:
        ask(lab["core"], "switch", "queue", name="cms", planned=True, **rates)
    assert " 0% packet loss" in pings


def test_sdn_info_says_which_queue_and_why_from_either_controller(lab, tenants, in_step):
    in_step()
    job = tenants["ep2", "user2"].job.id
    answers = lab.module("sdn_controllers", SDN_INFO, {"job": job, "interval": 0.2})
    for controller in ("cm1", "ap1"):
        found = answers.result(controller)
        (row,) = found["jobs"]
        assert (row["host"], row["user"], row["queue"]) == ("ep2", "user2@sdn.test", "other")
        assert (row["why"], row["addresses"]) == ("its project is other", tenants["ep2", "user2"].addresses)
        assert [(each["packet_ins"], each["flows_refused"]) for each in found["switches"]] == [(0, 0)]


def test_a_jobs_flows_go_with_it(start, flows):
    tenant = start("ep2", "user1")

    def its_flows():
        return [flow for flow in flows() if any(f"={address} " in flow for address in tenant.addresses)]

    wait_until(lambda: len(its_flows()) == 4, "a flow for each direction and IP version")
    tenant.end()
    wait_until(lambda: not its_flows(), "the flows to go")
