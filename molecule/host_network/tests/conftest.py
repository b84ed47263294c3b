from pathlib import Path

import pytest

from larkpool.lab import Lab

# The hosts keep their addresses under DHCP. A lease lasts two minutes, dnsmasq's least, and a job's T1 is 3 s.
DNSMASQ = """
port=0
interface=eth0
no-ping
log-dhcp
log-facility=/var/log/dnsmasq.log
dhcp-authoritative
dhcp-range=10.77.0.100,10.77.0.254,2m
dhcp-option=option:router,10.77.0.1
dhcp-mac=set:job,02:4a:*:*:*:*
dhcp-option=tag:job,option:T1,3
dhcp-host=02:77:00:00:00:20,10.77.0.32,1h
dhcp-host=02:77:00:00:00:21,10.77.0.33,1h
dhcp-host=02:77:00:00:00:22,10.77.0.34,1h
enable-ra
dhcp-range=fd77:1::,ra-only
"""


@pytest.fixture(scope="session")
def lab(inventory):
    """This scenario has no pool, so its lab is converged with its own playbook."""
    lab = Lab()
    with lab.borrowed():
        lab.up(inventory)
        lab.playbook(Path(__file__).parents[1] / "converge.yml")
        yield lab


@pytest.fixture(scope="session")
def server(lab):
    """The host that serves DHCP and advertises itself as the router of fd77:1::/64."""
    peer = lab["peer"]
    peer.write("/etc/dnsmasq-test.conf", DNSMASQ)
    peer.run("sysctl net.ipv6.conf.all.forwarding=1; ip address replace fd77:1::1/64 dev eth0 nodad")
    peer.run("systemctl is-active dhcp || systemd-run --unit=dhcp dnsmasq -k --conf-file=/etc/dnsmasq-test.conf")
    return peer


@pytest.fixture(scope="session")
def install():
    def install(host, *packages):
        host.run("apt-get update -qq")
        # Nothing may start on its own: a network manager would take over the address that Ansible uses.
        host.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", mode="755")
        host.run(f"DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends {' '.join(packages)}")
        host.run("systemctl reload dbus")

    return install
