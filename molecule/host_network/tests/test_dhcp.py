import json

import pytest

from larkpool.lab import wait_until

PRELUDE = """
import json, queue, threading, time
from larkpool.agent.dhcp import Client, DhcpError, Lease
lost, renewed = queue.Queue(), queue.Queue()
client = Client("br0", on_lost=lost.put, on_renewed=renewed.put)
def say(value):
    client.close()
    print(json.dumps(value, default=str))
"""


@pytest.fixture(scope="module")
def agent(lab, server):
    """Runs a script as the agent would, on a bridge that holds the node's second NIC."""
    node = lab["node"]
    node.run("ip link add br0 up type bridge && ip link set eth1 up master br0")
    yield lambda script: json.loads(node.out(["/opt/larkpool/current/bin/python", "-"], input=PRELUDE + script))
    node.run("ip link set eth1 down; ip link delete br0")


def leases(server):
    lines = map(str.split, server.out("cat /var/lib/misc/dnsmasq.leases").splitlines())
    return {mac: (address, int(expiry)) for expiry, mac, address, *_ in lines if mac.startswith("02:4")}


def test_a_lease_is_renewed_adopted_and_released(agent, server):
    first, second = agent('say([client.acquire("02:4A:00:00:00:01", 60), renewed.get(timeout=60)])')
    mac, address, router, expires, *_ = second.split()
    assert (mac, address[-3:], router) == ("02:4a:00:00:00:01", "/24", "10.77.0.1")
    assert int(expires) > int(first.split()[3])
    assert leases(server)[mac][0] == address[:-3]
    assert leases(server)[mac][1] >= int(expires) - 1

    # The record may be older than the lease's last renewal, and so look expired.
    stale = second.replace(expires, "1")
    third = agent(f"client.adopt(Lease.parse({stale!r})); say(renewed.get(timeout=60))")
    assert third.split()[1] == address

    agent(f"client.release(Lease.parse({third!r})); say(None)")
    wait_until(lambda: mac not in leases(server), "dnsmasq to forget the lease")


def test_a_refused_renewal_is_reported(agent):
    lease = "02:4a:00:00:00:02 198.51.100.7/24 - 4000000000 10.77.0.90 02:77:00:00:00:5a"
    assert agent(f"client.adopt(Lease.parse({lease!r})); say(lost.get(timeout=60))") == lease


def test_a_crowd_shares_one_thread_and_a_full_pool_is_named(agent, server):
    addresses, threads, error = agent("""
leases = client.acquire_many([f"02:4b:00:00:00:{n:02x}" for n in range(155)], 120)
try:
    client.acquire("02:4b:00:00:01:00", 1)
except DhcpError as error:
    found = [lease.address for lease in leases.values()], threading.active_count(), error
for lease in leases.values():
    client.release(lease)
say(found)
""")
    assert (len(set(addresses)), threads) == (155, 2)
    assert "no server made an offer" in error
    wait_until(lambda: not leases(server), "dnsmasq to forget the leases")
