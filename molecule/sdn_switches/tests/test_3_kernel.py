"""The life of an Open vSwitch on the kernel's datapath: queues, more ports, a reboot, and being turned off."""

import pytest
from sdn_fixtures import Tenant

from larkpool.lab import wait_until

TWO_PORTS = {"site_ports": "eth1,eth2"}


@pytest.fixture(scope="module")
def jobs(lab, world):
    started = [Tenant(lab, "ep2", user) for user in ("user1", "user2")]
    yield [tenant.wait() for tenant in started]
    for tenant in started:
        tenant.end()


@pytest.fixture
def assert_shared(jobs, together, near):
    def check():
        for first, second in (("-4", "-6 --reverse"), ("-4 --reverse", "-6")):
            cms, other = together(lambda: jobs[0].goodput(5201, first), lambda: jobs[1].goodput(5202, second))  # noqa: B023
            near(cms, 8)
            near(other, 4)

    return check


def test_the_queues_are_on_the_ports_themselves(lab, assert_shared, info):
    assert_shared()
    assert "fq_codel" in lab["core"].out("tc qdisc show dev eth3")
    assert all(each["drops_out"] is not None for each in info()["queues"] if each["switch"] == "core")


def test_an_interface_with_an_address_is_never_taken(lab):
    run = lab.converge(variables={"site_ports": "eth0"}, args=["--limit=core"], check=False)
    assert "eth0 has the address 10.77.0.40, which would stop working" in run.result("core")["msg"]
    assert "eth0" not in lab["core"].out("cat /etc/larkpool/sdn-switch.json")


def test_several_site_ports_share_one_inbound_queue(lab, assert_shared, jobs, world, conversation):
    # Both on the one wire, they would make a loop.
    lab.wire.run(f"ip link set {lab['core'].spec.port(2)} nomaster")
    conversation(jobs[0], world[0])
    lab.converge(variables=TWO_PORTS, args=["--limit=core"])
    assert lab["core"].out("ovs-vsctl list-ports lark-site").split() == ["eth1", "eth2", "lark-up"]
    wait_until(lambda: "cookie=0x4c" in lab["core"].out("ovs-ofctl -O OpenFlow13 dump-flows lark-wan"), "the flows")
    assert_shared()


def test_it_forwards_after_a_reboot_with_no_controller(lab, jobs, world, assert_shared, in_step, border):
    lab["cm1"].run("systemctl stop larkpool-controller")
    try:
        lab["core"].reboot()
        wait_until(lambda: jobs[0].reaches(world) == set(world), "the switch to forward", 300)
    finally:
        lab["cm1"].run("systemctl start larkpool-controller")
    in_step()
    assert_shared()


def test_turned_off_it_goes_on_forwarding_and_nothing_else_is_left(lab, jobs, world, conversation):
    conversation(jobs[1], world[1])
    off = TWO_PORTS | {"sdn_switch_enabled": False, "sdn_controller_enabled": False}
    lab.converge(variables=off)
    assert jobs[1].goodput(5201) > 8
    assert not lab["core"].out("ovs-vsctl list qos; ovs-vsctl list controller; ovs-vsctl get-ssl")
    for host in ("core", "cm1"):
        places = "/opt/larkpool* /etc/systemd/system/larkpool* /etc/larkpool/tls/switch /etc/larkpool/tls/controller"
        assert not lab[host].out(f"ls -d {places}", check=False)
    assert lab["cm1"].ok("test -s /etc/larkpool/authority/key.pem")
    assert not lab.converge(variables=off, args=["--limit=cm1,ep2"]).changed
