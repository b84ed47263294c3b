"""One guest's life, in order: NAT on its NIC, then a bridge on a VLAN on a bond, a reboot, and the way back."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from larkpool.lab import wait_until

RATE = 10
UPLINK = "bond0.120"
BRIDGED = {"job_network_mode": "bridged", "job_network_addresses": ["10.77.0.100-10.77.0.131"]}
NETWORK = {
    "10-bond0.netdev": "[NetDev]\nName=bond0\nKind=bond\nMACAddress=02:77:00:00:00:15\n[Bond]\nMode=active-backup",
    "10-vlan.netdev": f"[NetDev]\nName={UPLINK}\nKind=vlan\n[VLAN]\nId=120",
    "20-ports.network": "[Match]\nName=eth0 eth1\n[Link]\nMTUBytes=9000\n[Network]\nBond=bond0",
    "20-bond0.network": f"[Match]\nName=bond0\n[Link]\nMTUBytes=9000\n[Network]\nVLAN={UPLINK}\nLinkLocalAddressing=no",
}
MEASURE = """
set -e
iperf3 --json --time 2 --length 4k --client 10.77.0.90 --port 5201 >out4
iperf3 --json --time 2 --length 4k --client 10.77.0.90 --port 5202 --reverse >in4
iperf3 --json --time 2 --length 4k --client fd77::90 --port 5203 >out6
iperf3 --json --time 2 --length 4k --client fd77::90 --port 5204 --reverse >in6
ip -json address show scope global >addresses
"""


@pytest.fixture(scope="module")
def vm(lab):
    return lab["vm1"]


@pytest.fixture(scope="module")
def tagged(lab, vm):
    """The guest's address moves to VLAN 120 on a bond, and the switch joins that VLAN to the wire."""
    switch = lab["switch"]
    switch.run("""set -e
        systemctl start openvswitch-switch
        ovs-vsctl add-br br0 -- set bridge br0 datapath_type=netdev -- add-port br0 eth1 -- add-port br0 eth2 tag=120
        sysctl net.ipv6.conf.eth1.disable_ipv6=1 net.ipv6.conf.eth2.disable_ipv6=1
        ip link set eth1 arp off up; ip link set eth2 arp off up""")
    lab.wire.run("ip link add trunk mtu 9000 up type bridge mcast_snooping 0")
    for port in (vm.spec.port(0), vm.spec.port(1), switch.spec.port(1)):
        lab.wire.run(f"ip link set {port} master trunk")
    for name, text in NETWORK.items():
        vm.write(f"/etc/systemd/network/{name}", text + "\n")
    vm.run(f"sed -i s/eth0/{UPLINK}/ /etc/systemd/network/50-lab.network && networkctl reload")
    wait_until(lambda: lab["wan"].ok(f"ping -c1 -W2 -Mdo -s8972 {vm.address}"), "the guest to answer on its VLAN")


def holder(vm):
    """The device that has the guest's address."""
    links = json.loads(vm.out("ip -json -4 address"))
    return [link["ifname"] for link in links if any(held["local"] == vm.address for held in link["addr_info"])]


def run_shaped_job(lab):
    """Checks the cap each way over both IP versions, and returns the job's MTU and addresses."""
    job = lab["ap1"].submit(MEASURE, request_bandwidth=RATE)
    assert job.wait(timeout=600)["ExitCode"] == 0, job.read("err")
    for name in ("out4", "in4", "out6", "in6"):
        goodput = json.loads(job.read(name))["end"]["sum_received"]["bits_per_second"] / 1e6
        # The cap is strict. The floor is loose, as the guest is emulated.
        assert 0.2 * RATE < goodput < 1.05 * RATE, name
    link = next(link for link in json.loads(job.read("addresses")) if link.get("ifname") == "eth0")
    return link["mtu"], [held["local"] for held in link["addr_info"] if held]


def test_jobs_behind_nat_are_shaped_on_the_kernel_datapath(lab, vm):
    _, addresses = run_shaped_job(lab)
    assert addresses[0].startswith("10.255.")
    assert "system@ovs-system" in vm.out("ovs-appctl dpctl/dump-dps")
    assert "fq_codel" in vm.out("tc qdisc show dev lark-in")


def test_the_address_stays_put_under_a_job_behind_nat(lab, vm):
    job = lab["ap1"].submit("exec sleep 900")
    job.wait_running()
    wait_until(lambda: vm.out("ls /run/larkpool/jobs"), "the job to have its network", interval=2)
    result = lab.module("vm1", "larkpool.htcondor.uplink_bridge", check=False).result("vm1")
    job.remove()
    assert "drain this node first" in result["msg"]
    wait_until(lambda: not vm.out("ls /run/larkpool/jobs"), "the job to end", interval=2)


def test_the_kernels_tables_have_room_for_the_jobs(vm):
    sizes = "sysctl -n net.netfilter.nf_conntrack_max net.ipv4.neigh.default.gc_thresh3"
    assert int(vm.out(sizes).split()[0]) >= 65536 + 2 * 4096
    script = "from larkpool.agent.sysctls import make_room; make_room(250, tracked=True); make_room(10, tracked=True)"
    vm.run(["/opt/larkpool/current/bin/python", "-c", script])
    assert vm.out(sizes).split() == [str(65536 + 250 * 4096), str(250 * 128)]


def move_into_a_cut(lab, vm, timeout):
    """Starts a move to a bridge on which the guest's firewall lets nothing in."""
    vm.run("nft 'table inet site { chain in { type filter hook input priority 0; iifname larkbr0 drop; }; }'")
    return lab.module("vm1", "larkpool.htcondor.uplink_bridge", {"timeout": timeout}, check=False).result("vm1")


def assert_rolled_back(vm, result):
    assert "the move was rolled back" in result["msg"]
    assert holder(vm) == [UPLINK]
    vm.run("nft destroy table inet site")
    assert not vm.out("find /etc/systemd -name '*larkpool-uplink*' -o -name '00-larkpool*'")


def test_a_move_that_cuts_the_host_off_is_rolled_back(lab, vm, tagged):
    assert_rolled_back(vm, move_into_a_cut(lab, vm, 20))


def test_bridged_jobs_on_a_bond_and_a_vlan_with_jumbo_frames(lab, vm, tagged):
    lab.converge(variables=BRIDGED, args=["--limit=vm1"])
    assert holder(vm) == ["larkbr0"]
    mtu, addresses = run_shaped_job(lab)
    assert mtu == 9000 and addresses[0].startswith("10.77.0.1")
    assert lab["wan"].ok(f"ping -c1 -W20 -Mdo -s8972 {vm.address}")


def test_the_bridge_and_shaping_survive_a_reboot(lab, vm, tagged):
    vm.reboot()
    wait_until(lambda: holder(vm) == ["larkbr0"], "the bridge")
    mtu, addresses = run_shaped_job(lab)
    assert mtu == 9000 and addresses[0].startswith("10.77.0.1")


def test_turning_job_networking_off_gives_the_address_back(lab, vm, tagged):
    lab.converge(variables={"job_network_enabled": False}, args=["--limit=vm1"])
    assert holder(vm) == [UPLINK]
    assert not vm.ok("ip link show larkbr0")
    assert lab["wan"].ok(f"ping -c1 -W20 {vm.address6}")


def test_a_reboot_before_the_confirmation_rolls_back_at_boot(lab, vm, tagged):
    with ThreadPoolExecutor() as pool:
        move = pool.submit(move_into_a_cut, lab, vm, 600)
        wait_until(lambda: holder(vm) == ["larkbr0"], "the move", interval=2)
        # As in a power cut, the rollback does not run on the way down.
        vm.run("mount --bind /dev/null /var/lib/larkpool/uplink/move.py")
        vm.reboot()
        assert_rolled_back(vm, move.result())
    assert "Finished" in vm.out("journalctl --boot --unit=larkpool-uplink-rollback")
