"""A namespace stands for a job. The peer is a neighbour that tries to route through the node."""

import subprocess

import pytest

from larkpool.lab import wait_until

JOB = {4: "10.255.0.2", 6: "fd4c::2"}
PEER = {4: "10.77.0.90", 6: "fd77::90"}
NODE = {4: "10.77.0.21", 6: "fd77::21"}
BEHIND = {4: "10.254.0.2", 6: "fd4d::2"}
LINK = """
ip netns add {name}
ip link add {device} up type veth peer name eth0 netns {name}
ip address add {net4}.1/24 dev {device}; ip address add {net6}::1/64 dev {device} nodad
ip netns exec {name} sh -ec 'ip link set eth0 up; ip link set lo up
    ip address add {net4}.2/24 dev eth0; ip address add {net6}::2/64 dev eth0 nodad
    ip route add default via {net4}.1; ip route add ::/0 via {net6}::1'
"""
# Tells each caller the address and port that it seems to have.
MIRROR = """
import selectors, socket
selector = selectors.DefaultSelector()
for port in (7000, 9618):
    selector.register(socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True), 1)
while True:
    for key, _ in selector.select():
        connection, (address, port, *_) = key.fileobj.accept()
        connection.sendall(f"{address.removeprefix('::ffff:')} {port}".encode())
        connection.close()
"""
CALL = """
import socket, sys
address, port, source, wait = sys.argv[1], *map(int, sys.argv[2:])
print(socket.create_connection((address, port), wait, ("", source)).recv(99).decode())
"""
# One long-lived process, like the agent. It answers each line with the number of commands that it ran, or the error.
AGENT = """
import sys
from ipaddress import ip_network
from larkpool.agent.forwarding import ForwardingError, ensure, remove
subnets, commands = [ip_network("10.255.0.0/24"), ip_network("fd4c::/64")], []
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and commands.append(event))
for line in sys.stdin:
    commands.clear()
    try:
        eval(line)
        print(len(commands), flush=True)
    except ForwardingError as error:
        print(repr(error), flush=True)
"""
SETTINGS = "sysctl -a -r 'net.ipv[46].conf.(all|default|eth0|lark-gw).(forwarding|accept_ra)$'"
both = pytest.mark.parametrize("version", [4, 6])


def call(host, address, *, namespace=None, port=7000, source=0, wait=20):
    inside = ["ip", "netns", "exec", namespace] if namespace else []
    return host.out([*inside, "python3", "-c", CALL, address, *map(str, (port, source, wait))], check=False).split()


@pytest.fixture(scope="module")
def peer(server):
    for net, via in (("10.254.0.0/15", NODE[4]), ("fd4c::/15", NODE[6])):
        server.run(f"ip route replace {net} via {via}")
    server.run(["systemd-run", "python3", "-c", MIRROR])
    wait_until(lambda: call(server, "::1"), "the peer's mirror")
    return server


@pytest.fixture(scope="module")
def node(lab, peer, install):
    node = lab["node"]
    install(node, "firewalld", "docker.io", "iptables")
    node.run("sysctl net.ipv4.ip_forward=0")
    node.run(["sh", "-ec", LINK.format(name="job", device="lark-gw", net4="10.255.0", net6="fd4c")])
    node.run(["sh", "-ec", LINK.format(name="behind", device="private", net4="10.254.0", net6="fd4d")])
    for namespace in (None, "job", "behind"):
        place = [f"--property=NetworkNamespacePath=/run/netns/{namespace}"] if namespace else []
        node.run(["systemd-run", *place, "python3", "-c", MIRROR])
        wait_until(lambda namespace=namespace: call(node, "::1", namespace=namespace), "a mirror")
    wait_until(lambda: node.out("ip -6 route show default proto ra"), "a router advertisement")
    return node


@pytest.fixture
def agent(node):
    """Afterwards a new process, as after a restart, must be able to undo everything."""
    argv, before = node.argv(["/opt/larkpool/current/bin/python", "-c", AGENT]), node.out(SETTINGS)
    process = subprocess.Popen(argv, stdin=-1, stdout=-1, text=True)

    def ask(line):
        print(line, file=process.stdin, flush=True)
        answer = process.stdout.readline()
        assert answer.strip().isdigit(), answer
        return int(answer)

    yield ask
    process.communicate(timeout=60)
    assert subprocess.check_output(argv, input="remove()", text=True).strip().isdigit()
    assert "lark" not in node.out("nft list ruleset; iptables-save")
    node.run("sysctl net.ipv4.ip_forward=0 net.ipv4.conf.eth0.forwarding=0 net.ipv4.conf.private.forwarding=0")
    node.run("nft flush ruleset")
    assert node.out(SETTINGS) == before


def assert_nat_works(node):
    for version in (4, 6):
        assert call(node, PEER[version], namespace="job")[0] == NODE[version]
        assert call(node, NODE[version], namespace="job", port=9618)[0] == JOB[version]


@both
def test_nat_hides_jobs_and_serves_no_one_else(node, peer, agent, version):
    agent("ensure('nat', subnets)")
    address, port = call(node, PEER[version], namespace="job", source=600)
    assert address == NODE[version] and int(port) >= 1024
    assert not call(peer, JOB[version], wait=1)
    assert not call(peer, BEHIND[version], wait=1)
    assert node.out("ip -6 route show default proto ra")


@both
def test_routed_jobs_are_reachable_and_the_host_is_still_no_router(node, peer, agent, version):
    agent("ensure('nat', subnets)")
    agent("ensure('routed', subnets)")
    assert call(node, PEER[version], namespace="job")[0] == JOB[version]
    assert call(peer, JOB[version])
    assert not call(peer, BEHIND[version], wait=1)


@pytest.mark.parametrize("switches", [["ip_forward"], ["conf.eth0.forwarding", "conf.private.forwarding"]])
def test_a_router_stays_one(node, peer, agent, switches):
    node.run(["sysctl", *(f"net.ipv4.{switch}=1" for switch in switches)])
    agent("ensure('nat', subnets)")
    assert call(peer, BEHIND[4])
    assert not call(peer, JOB[4], wait=1)


def test_idle_runs_no_command_and_a_flush_is_mended(node, agent):
    assert [agent("ensure('nat', subnets)") for _ in range(3)][-1] == 0
    for damage in ("flush ruleset", "flush chain inet larkpool_forwarding postrouting"):
        node.run(f"nft {damage}")
        agent("ensure('nat', subnets)")
        assert_nat_works(node)


def test_a_container_leaves_the_machines_tables_alone(node, agent):
    before = node.out("sysctl net.netfilter.nf_conntrack_max")
    agent("ensure('nat', subnets, max_jobs=10_000)")
    assert node.out("sysctl net.netfilter.nf_conntrack_max") == before


@pytest.mark.parametrize(
    "firewall",
    [
        "nft 'table inet site { chain in { type filter hook input priority 0; iifname { eth0, lo } accept; reject; }; "
        "chain on { type filter hook forward priority 0; policy drop; tcp dport 9618 drop; }; }'",
        "for tool in iptables ip6tables; do $tool -A INPUT -i eth0 -j ACCEPT; $tool -A INPUT -j REJECT; "
        "$tool -P FORWARD DROP; $tool -A FORWARD -p tcp --dport 9618 -j DROP; done",
    ],
    ids=["nftables", "iptables"],
)
def test_a_sites_own_firewall_keeps_its_rules_and_their_force(node, agent, firewall):
    node.run(firewall)
    before = node.out("nft --stateless list ruleset")
    assert [agent("ensure('nat', subnets)") for _ in range(3)][-1] == 0
    assert_nat_works(node)
    assert not call(node, PEER[4], namespace="job", port=9618, wait=1)
    assert not call(node, NODE[4], namespace="job", wait=1)
    agent("remove()")
    assert node.out("nft --stateless list ruleset") == before


def test_beside_firewalld(node, peer, agent):
    node.run("systemctl start firewalld && firewall-cmd --add-port=1234/tcp")
    agent("ensure('nat', subnets)")
    assert_nat_works(node)
    assert node.ok("firewall-cmd --query-port=1234/tcp")
    assert not call(node, NODE[4], namespace="job", wait=1)
    assert not call(peer, NODE[4], port=9618, wait=1)
    node.run("firewall-cmd --reload")
    assert_nat_works(node)
    agent("remove()")
    assert "lark" not in node.out("firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones")
    node.run("systemctl stop firewalld")


def test_beside_a_docker_that_starts_later(node, agent):
    agent("ensure('nat', subnets)")
    node.write("/etc/docker/daemon.json", '{"storage-driver": "vfs"}')
    node.run("systemctl start docker")
    assert "-P FORWARD DROP" in node.out("iptables -S FORWARD")
    container = LINK.format(name="container", device="veth0", net4="172.17.0", net6="fd4e")
    node.run(["sh", "-ec", f"{container} ip address flush dev veth0; ip link set veth0 master docker0"])
    node.run(["systemd-run", "--property=NetworkNamespacePath=/run/netns/container", "python3", "-c", MIRROR])
    wait_until(lambda: call(node, "172.17.0.2"), "the container's mirror")
    agent("ensure('nat', subnets)")
    assert_nat_works(node)
    assert call(node, PEER[4], namespace="container")[0] == NODE[4]
    assert not call(node, "172.17.0.2", namespace="job", wait=1)
    agent("remove()")
    assert call(node, PEER[4], namespace="container")
    node.run("systemctl stop docker.socket docker; ip link delete docker0")


def test_bridged_jobs_pass_br_netfilter(node, agent):
    node.run("""set -e
        ip link add br1 up type bridge; ip link set eth1 up master br1; ip link set lark-gw master br1
        ip -netns job address add 10.77.0.99/24 dev eth0
        sysctl net.bridge.bridge-nf-call-iptables=1; systemctl start firewalld; iptables -P FORWARD DROP""")
    assert not call(node, PEER[4], namespace="job", wait=1)
    agent("ensure('bridged', [], bridge='br1')")
    assert call(node, PEER[4], namespace="job")[0] == "10.77.0.99"
    node.run("ip -netns job address delete 10.77.0.99/24 dev eth0; ip link delete br1; systemctl stop firewalld")
