"""A switch that Larkpool only programs. Open vSwitch, set up by hand, stands in for it."""

import ipaddress
import re

import pytest
from sdn_fixtures import Tenant

from larkpool.lab import wait_until


@pytest.fixture(scope="module")
def jobs(lab, world):
    started = [Tenant(lab, "ep2", "user1") for _ in range(4)]
    yield [tenant.wait() for tenant in started]
    for tenant in started:
        tenant.end()


def queues_of(border, address):
    """Those of every flow that the address matches as a source."""
    flows = re.findall(
        r"_src=(\S+) actions=set_queue:(\d+),NORMAL", border.out("ovs-ofctl -O OpenFlow13 dump-flows br0")
    )
    return [int(queue) for network, queue in flows if ipaddress.ip_address(address) in ipaddress.ip_network(network)]


def state(info):
    return next(each for each in info()["switches"] if each["name"] == "border")


def test_one_switch_out_of_reach_does_not_hold_up_the_other(jobs, info, near):
    assert state(info)["problem"] == "it has not connected"
    near(jobs[0].goodput(5201), 8)


def test_flows_use_the_admins_numbers_and_are_merged(jobs, border, info, start):
    other = start("ep2", "user2")
    wait_until(lambda: queues_of(border, other.addresses[1]) == [5], "the other project's flow")
    for address in (address for tenant in jobs for address in tenant.addresses):
        assert queues_of(border, address) == [3]
    listed = border.out("ovs-ofctl -O OpenFlow13 dump-flows br0")
    assert listed.count("set_queue:3") < 2 * len(jobs)
    assert "cookie=0x7" in listed, "the flows of others stay"
    assert state(info)["flows"] == listed.count("cookie=0x4c")
    gone = jobs.pop(1)
    gone.end()
    wait_until(lambda: not queues_of(border, gone.addresses[0]), "the merged flow to split")
    assert [queues_of(border, tenant.addresses[0]) for tenant in jobs] == [[3]] * 3


def test_a_flow_that_the_switch_refuses_is_reported(lab, jobs, border, info, start, in_step):
    in_step()
    limit = (
        "ovs-vsctl -- --id=@t create flow_table flow_limit=1 overflow_policy=refuse -- set bridge br0 flow_tables:0=@t"
    )
    border.run(limit)
    try:
        tenant = start("ep2", "user2")
        refused = wait_until(lambda: state(info)["refused"], "a refusal")
        assert {each["reason"] for each in refused} == {"OFPFMFC_TABLE_FULL"}
        assert "lacks flows of ep2: OFPFMFC_TABLE_FULL" in info(job=tenant.job.id)["jobs"][0]["why"]
        assert "border refuses" in " ".join(lab.converge(args=["--limit=cm1"]).output.split())
    finally:
        border.run("ovs-vsctl clear bridge br0 flow_tables")


def test_the_declared_table_size_is_never_exceeded(lab, jobs, border, info, in_step, start):
    in_step()
    size = state(info)["flows"] + 1
    try:
        run = lab.converge(variables={"table_size": size}, args=["--limit=cm1"])
        assert "flows are needed if every address for jobs is in use" in " ".join(run.output.split())
        start("ep2", "user2"), start("ep2", "user1", accounting_group="other")
        wait_until(lambda: state(info)["flows_without_room"], "the table to fill")
        assert border.out("ovs-ofctl -O OpenFlow13 dump-flows br0").count("cookie=0x4c") <= size
    finally:
        lab.converge(args=["--limit=cm1"])
