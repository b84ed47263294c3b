import json

import pytest

MODULE = "larkpool.htcondor.ovs_qos"
QUEUES = [
    {"id": 1, "min_rate": 10, "max_rate": "40Mbit", "burst": "20KB", "priority": 2},
    {"id": "7", "min_rate": "100Gbit", "max_rate": "400Gbit"},
]


@pytest.fixture(scope="module")
def switch(lab):
    node = lab["peer"]
    node.run("systemctl start openvswitch-switch; ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev")
    for port in ("p1", "p2"):
        node.run(f"ip link add {port} up type veth && ovs-vsctl add-port br0 {port}")
    yield node
    node.run("ovs-vsctl del-br br0; systemctl stop openvswitch-switch")


@pytest.fixture
def converge(lab, switch):
    def converge(args=(), **arguments):
        return lab.module(switch.name, MODULE, {"port": "p1"} | arguments, args=args, check=False).result(switch.name)

    return converge


def classes(switch, port="p1"):
    """The kernel's classes by queue number, with rates in Mbit/s."""
    found = json.loads(switch.out(f"tc -json class show dev {port}") or "[]")
    return {
        int(each["handle"].split(":")[1], 16) - 1: each | {key: each[key] * 8 / 10**6 for key in ("rate", "ceil")}
        for each in found
        if not each.get("root")
    }


def rows(switch):
    return [len(switch.out(f"ovs-vsctl --bare --columns=_uuid list {table}").split()) for table in ("QoS", "Queue")]


def test_check_mode_shows_a_diff_and_writes_nothing(switch, converge):
    result = converge(["--check", "--diff"], max_rate="400Gbit", queues=QUEUES)
    assert result["changed"] and result["diff"]["before"] == {}
    assert result["diff"]["after"]["queues"][1]["max_rate"] == 400_000
    assert rows(switch) == [0, 0]


def test_the_kernel_gets_the_rates_up_to_400_gbit(switch, converge):
    assert converge(max_rate="400Gbit", queues=QUEUES)["changed"]
    found = classes(switch)
    assert (found[1]["rate"], found[1]["ceil"], found[1]["prio"]) == (10, 40, 2)
    assert found[1]["cburst"] == pytest.approx(20480, rel=0.01)
    assert (found[7]["rate"], found[7]["ceil"]) == (100_000, 400_000)
    assert not converge(max_rate=400000, queues=QUEUES)["changed"]


def test_a_change_leaves_no_orphans(switch, converge):
    assert converge(max_rate=100, queues=[{"id": 1, "max_rate": 20}])["changed"]
    assert {number: each["ceil"] for number, each in classes(switch).items()} == {0: 100, 1: 20}
    assert rows(switch) == [1, 1]


def test_the_rows_of_others_are_spared(switch, converge):
    qos = switch.out("ovs-vsctl get port p1 qos")
    switch.run(f"ovs-vsctl -- --id=@q create queue other_config:max-rate=5000000 -- add qos {qos} queues 9=@q")
    assert "made by someone else" in converge(max_rate=100, queues=[{"id": 9}])["msg"]
    assert converge(state="absent")["changed"]
    assert classes(switch).keys() == {0, 9}
    switch.run(f"ovs-vsctl clear qos {qos} queues -- --all destroy queue")
    assert converge(state="absent")["changed"]
    assert (rows(switch), classes(switch)) == ([0, 0], {})

    theirs = switch.out("ovs-vsctl -- --id=@q create qos type=linux-htb -- set port p1 qos=@q")
    assert "did not make" in converge(max_rate=100)["msg"]
    assert not converge(state="absent")["changed"]
    switch.run(f"ovs-vsctl set qos {theirs} external_ids:larkpool-owner=agent")
    assert "job_queue" in converge(state="absent")["msg"]
    switch.run(f"ovs-vsctl clear port p1 qos -- destroy qos {theirs}")


def test_the_rows_of_a_deleted_port_are_collected(switch, converge):
    assert converge(port="p2", max_rate=100, queues=[{"id": 1}])["changed"]
    switch.run("ovs-vsctl del-port p2")
    assert "has no port p2" in converge(port="p2")["msg"]
    assert converge(port="p2", state="absent")["changed"]
    assert rows(switch) == [0, 0]
