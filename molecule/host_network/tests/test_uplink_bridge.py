"""Every manager gets a DHCP lease, an advertised prefix and router, a static address and route, and MTU 9000."""

import json
import subprocess

import pytest

from larkpool.lab import wait_until

MODULE = "larkpool.htcondor.uplink_bridge"
HOSTS = ("plain", "networkd", "networkmanager", "ifupdown")
EVERY = ",".join(HOSTS)
CONFIGURATION = (
    "find /etc/systemd/network /etc/network /etc/NetworkManager /etc/systemd/system -type f | sort | xargs md5sum"
)
NETWORKD = """
[Match]
MACAddress=02:77:00:00:00:20

[Network]
DHCP=ipv4
IPv6AcceptRA=yes
Address=fd77::32/64

[Route]
Destination=198.51.100.0/24
Gateway=10.77.0.90
"""
IFUPDOWN = """
auto eth0
iface eth0 inet dhcp
    mtu 9000
    up ip route add 198.51.100.0/24 via 10.77.0.90 dev eth0

# The static address.
iface eth0 inet6 static
    address fd77::34/64
    autoconf 1
    accept_ra 1
"""
NETWORK_MANAGER = (
    "nmcli connection add type ethernet con-name uplink ifname eth0 mtu 9000 ipv6.addresses fd77::33/64"
    " ipv6.method auto ipv6.addr-gen-mode stable-privacy ipv4.routes '198.51.100.0/24 10.77.0.90'"
)
ECHO = """
import socket, sys
with socket.create_connection((sys.argv[1], 22)) as ssh:
    print(ssh.recv(100)[:3].decode(), flush=True)
    input()
    ssh.sendall(b"SSH-2.0-test\\r\\n")
    print(len(ssh.recv(100)) > 0)
"""


def state(host, device):
    """What must be the same before and after a move."""
    (link,) = json.loads(host.out(f"ip -json address show dev {device}"))
    addresses = {f"{a['local']}/{a['prefixlen']}" for a in link["addr_info"] if a["scope"] == "global"}
    routes = {
        (route["dst"], route.get("gateway"))
        for family in "46"
        for route in json.loads(host.out(f"ip -json -{family} route show dev {device}"))
        if route["dst"] != "fe80::/64"
    }
    return {"mac": link["address"], "mtu": link["mtu"], "addresses": addresses, "routes": routes}


def is_complete(found):
    """It has the lease, the static and the advertised address, and both the static and the advertised route."""
    routes = {(target, (gateway or "")[:5]) for target, gateway in found["routes"]}
    return len(found["addresses"]) == 3 and {("default", "fe80:"), ("198.51.100.0/24", "10.77")} <= routes


@pytest.fixture(scope="module")
def before(lab, server, install):
    hosts = [lab[name] for name in HOSTS]
    plain, networkd, networkmanager, ifupdown = hosts
    install(networkmanager, "network-manager")
    install(ifupdown, "ifupdown", "dhcpcd-base")
    for host in hosts[1:]:
        host.run("ip link set eth0 down; ip address flush dev eth0")
    plain.run("ip link set eth0 down; ip link set eth0 up; ip address add fd77::31/64 dev eth0")
    plain.run("ip route add default via 10.77.0.1; ip route add 198.51.100.0/24 via 10.77.0.90")
    networkd.write("/etc/systemd/network/50-uplink.network", NETWORKD)
    networkd.run("systemctl start systemd-networkd")
    networkmanager.write("/etc/NetworkManager/conf.d/lab.conf", "[device]\nmatch-device=eth0\nmanaged=1\n")
    networkmanager.run(f"systemctl start NetworkManager && {NETWORK_MANAGER} && nmcli connection up uplink")
    ifupdown.write("/etc/network/interfaces.d/uplink", IFUPDOWN)
    ifupdown.run("echo noipv6 >>/etc/dhcpcd.conf; systemctl start networking")  # Else it races the kernel for SLAAC.
    for host in hosts:
        wait_until(lambda host=host: is_complete(state(host, "eth0")), f"{host.name} to be configured")
        host.run("ip route add 203.0.113.0/24 via 10.77.0.1 table 7")
    return {host.name: (state(host, "eth0"), host.out(CONFIGURATION)) for host in hosts}


def client_ids(server):
    """By MAC. A server with no fixed addresses would give another id another address."""
    return {
        line.split()[1]: line.split()[4] for line in server.out("grep 02:77: /var/lib/misc/dnsmasq.leases").splitlines()
    }


def assert_as_before(host, before):
    assert (state(host, "eth0"), host.out(CONFIGURATION)) == before[host.name]
    assert not host.ok("ip link show larkbr0")


def test_check_mode_shows_the_move_and_makes_none(lab, before):
    run = lab.module(EVERY, MODULE, args=["--check", "--diff"])
    assert [run.result(name)["manager"] for name in HOSTS] == ["none", "systemd-networkd", "NetworkManager", "ifupdown"]
    assert '+    "larkbr0": {' in run.output
    for name in HOSTS:
        assert run.result(name)["changed"] and run.result(name)["bridge"] == "larkbr0"
        assert_as_before(lab[name], before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"uplink": "eth7"}, "there is no device eth7"),
        ({"uplink": "lo"}, "bridge a NIC, a bond or a VLAN"),
        ({"name": "a b"}, "1 to 15 letters"),
        ({"name": "lo"}, "exists already"),
    ],
)
def test_bad_input_names_its_cause(lab, before, arguments, cause):
    assert cause in lab.module("plain", MODULE, arguments, check=False).result("plain")["msg"]


def test_refuses_to_leave_firewall_rules_behind(lab, before):
    lab["plain"].run(
        "nft 'table inet site { chain in { type filter hook input priority 0; iifname eth0 tcp dport 25 drop; }; }'"
    )
    result = lab.module("plain", MODULE, check=False).result("plain")
    lab["plain"].run("nft delete table inet site")
    assert "the firewall has rules for eth0" in result["msg"]


def test_a_host_that_is_cut_off_rolls_back(lab, before):
    """The bridge gets everything and reaches its gateways, but no new connection gets in through it."""
    rule = "iifname larkbr0 tcp dport 22 reject with tcp reset"
    for name in HOSTS:
        lab[name].run(["nft", f"table inet site {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"])
    run = lab.module(EVERY, MODULE, {"timeout": 15}, check=False)
    for name in HOSTS:
        lab[name].run("nft delete table inet site")
    for name in HOSTS:
        assert "the move was rolled back" in run.result(name)["msg"]
        assert_as_before(lab[name], before)


def test_the_move_keeps_addresses_routes_and_connections(lab, before, server):
    clients = [
        subprocess.Popen(server.argv(["python3", "-c", ECHO, lab[name].address]), stdin=-1, stdout=-1, text=True)
        for name in HOSTS
    ]
    assert [client.stdout.readline() for client in clients] == ["SSH\n"] * 4
    ids = client_ids(server)
    assert len(lab.module(EVERY, MODULE).changed) == 4
    assert client_ids(server) == ids and len(ids) == 3
    assert [client.communicate("\n", timeout=60)[0] for client in clients] == ["True\n"] * 4
    for name in HOSTS:
        host = lab[name]
        assert state(host, "larkbr0") == before[name][0]
        assert not state(host, "eth0")["addresses"]
        assert "dev larkbr0" in host.out("ip route show table 7")
        assert host.ok(f"ping -c1 -W20 -Mdo -s8972 {server.address}")
    assert not lab.module(EVERY, MODULE).changed
    assert lab.module("plain", MODULE, {"uplink": "eth0", "name": "other"}).result("plain")["bridge"] == "larkbr0"


def test_a_new_port_changes_neither_mac_nor_mtu_and_blocks_the_way_back(lab, before):
    for name in HOSTS:
        lab[name].run("ip link add guest address 00:00:00:00:00:02 mtu 1500 master larkbr0 up type veth")
        found = state(lab[name], "larkbr0")
        assert (found["mac"], found["mtu"]) == (before[name][0]["mac"], 9000)
    run = lab.module(EVERY, MODULE, {"state": "absent"}, check=False)
    for name in HOSTS:
        lab[name].run("ip link delete guest")
        assert "would cut off guest" in run.result(name)["msg"]


def test_a_lost_file_is_put_back(lab, before):
    lab["networkd"].run("rm /etc/systemd/network/00-larkpool-larkbr0.netdev")
    assert lab.module("networkd", MODULE).changed
    assert lab["networkd"].ok("grep Kind=bridge /etc/systemd/network/00-larkpool-larkbr0.netdev")


@pytest.mark.parametrize(
    ("name", "unit"),
    [("networkd", "systemd-networkd"), ("networkmanager", "NetworkManager"), ("ifupdown", "networking")],
)
def test_the_manager_makes_the_bridge_from_its_files(lab, before, name, unit):
    """As at a reboot: nothing is left of the running network."""
    host = lab[name]
    host.run(f"systemctl stop '{unit}*'; ip link delete larkbr0; ip link set eth0 down mtu 1500")
    host.run(f"rm -rf /run/NetworkManager /run/systemd/netif/*/*; systemctl start {unit}")
    wait_until(
        lambda: host.ok("ip link show larkbr0") and state(host, "larkbr0") == before[name][0], "the bridge to be back"
    )


def test_absent_moves_everything_back(lab, before):
    assert len(lab.module(EVERY, MODULE, {"state": "absent"}).changed) == 4
    for name in HOSTS:
        assert_as_before(lab[name], before)
    assert not lab.module(EVERY, MODULE, {"state": "absent"}).changed
