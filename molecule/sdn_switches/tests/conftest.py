import pytest
from sdn_fixtures import *  # noqa: F403

FILES = ("key", "certificate", "authority")


@pytest.fixture(scope="session")
def border(lab, in_step):
    """Open vSwitch, set up by hand as an admin would set up hardware."""
    switch = lab["border"]
    for name in FILES:
        switch.write(f"/root/{name}.pem", lab["cm1"].out(f"cat /etc/larkpool/tls/switch-border/{name}.pem") + "\n")
    switch.run("""set -e
        systemctl start openvswitch-switch
        ovs-vsctl set-ssl /root/key.pem /root/certificate.pem /root/authority.pem
        ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev protocols=OpenFlow13 fail_mode=secure
        ovs-vsctl set-controller br0 ssl:10.77.0.10:6653 -- set controller br0 max_backoff=1000
        ovs-ofctl -O OpenFlow13 add-flow br0 cookie=7,priority=9,arp,actions=NORMAL""")
    in_step()
    return switch
