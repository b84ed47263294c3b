import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import uplink_config as config
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_move import UplinkError
from hypothesis import given, settings
from hypothesis import strategies as st

BRIDGE = config.Bridge("br0", "bond0", "02:00:00:00:00:01", 9000)
BOND = """\
auto bond0
iface bond0 inet static
\taddress 10.0.0.2/24
\tbond-slaves eno1 \\
\t  eno2
\tup ip route add 10.9.0.0/16 via 10.0.0.9 dev bond0
\tup ip link set bond0.7 up
"""
OTHERS = [
    "iface lo inet loopback\n",
    "iface bond0.7 inet dhcp\n  mtu 1400\n",
    "source more/*\n",
    "iface bond01 inet dhcp\n",
]


@settings(derandomize=True)
@given(st.permutations([BOND, *OTHERS]))
def test_ifupdown_moves_the_addresses_and_nothing_else(stanzas):
    changed = config.ifupdown(BRIDGE, {"main": "".join(stanzas), "other": OTHERS[0]})
    assert list(changed) == ["main"]
    assert all(other in changed["main"] for other in OTHERS)
    port, bridge = changed["main"].split("iface bond0 inet manual")[1].split("iface br0 inet static")
    assert port.split() == ["bond-slaves", "eno1", "\\", "eno2"]
    assert "address 10.0.0.2/24" in bridge and "10.0.0.9 dev br0" in bridge and "set bond0.7 up" in bridge


@pytest.mark.parametrize("text", ["iface bond0:1 inet static\n", "mapping bond0\n", "iface eth0 inet dhcp\n"])
def test_ifupdown_refuses_what_it_cannot_move(text):
    with pytest.raises(UplinkError):
        config.ifupdown(BRIDGE, {"main": text})


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_networkd_leaves_vlans_on_the_port(newline):
    original = "[Match]\nName=bond*\n[Network]\nVLAN = storage\nDHCP=yes\n; note\n[Route]\nGateway=10.0.0.1\n"
    files = config.networkd(BRIDGE, original.replace("\n", newline), 7)
    assert "VLAN = storage" in files["-port.network"] and "DHCP" not in files["-port.network"]
    assert "DHCP=yes\n\n[Route]\nGateway=10.0.0.1" in files[".network"] and "IAID=7" in files[".network"]
    assert "VLAN" not in files[".network"] and "bond*" not in "".join(files.values())


def test_network_manager_keeps_the_bond_and_hands_over_the_zone():
    original = "[connection]\nuuid=u\ntype=bond\nzone=work\n[bond]\nmode=802.3ad\n"
    original += "[ipv4]\nmethod=manual\naddress1=10.0.0.2/24\n"
    port, bridge = config.network_manager(BRIDGE, original, {"ipv4": {"route-metric": "300"}})
    assert "mode=802.3ad" in port and "master=br0" in port and "ipv4" not in port
    assert "zone=work" in bridge and "method=manual\naddress1=10.0.0.2/24\nroute-metric=300" in bridge
