"""Changes of mode, upgrades and turning off: each spares the jobs that are running."""

import json

import pytest

from larkpool.lab import wait_until

ROUTED = ["10.78.1.0/24", "fd78:1::/64"]


@pytest.fixture
def converge(lab, tmp_path):
    def converge_ep1(check=True, **variables):
        (tmp_path / "ep1.json").write_text(json.dumps({"all": {"hosts": {"ep1": variables}}}))
        return lab.converge(args=["--limit=ep1", f"--inventory={tmp_path}/ep1.json"], check=check)

    return converge_ep1


def seen_by_wan(lab, node, job):
    """The job's source addresses, as a server outside sees them."""
    wan = lab["wan"]
    reports = (
        json.loads(node.inside(job, f"iperf3 --json -c {server} -p {port} -n 1k --get-server-output").stdout)
        for server, port in ((wan.address, 5205), (wan.address6, 5206))
    )
    seen = (report["server_output_json"]["start"]["accepted_connection"]["host"] for report in reports)
    return [address.removeprefix("::ffff:") for address in seen]


def test_an_upgrade_of_the_agent_spares_a_job(lab, ep1, start, converge, undisturbed):
    job = start(ep1, request_bandwidth=10)
    agent = ep1.host.out("systemctl show --value --property MainPID larkpool-agent")
    ep1.host.run("echo '# another release' >>/opt/larkpool/current/src/larkpool/agent/flows.py")
    converge()
    assert ep1.host.out("systemctl show --value --property MainPID larkpool-agent") != agent
    assert seen_by_wan(lab, ep1, job) == [ep1.host.address, ep1.host.address6]
    undisturbed(job)


def test_a_subnet_that_the_host_has_a_route_to_is_refused(ep1, converge):
    settings = ep1.host.out("cat /etc/larkpool/job-network.json")
    ep1.host.run("ip route add 10.99.0.0/16 via 10.77.0.1")
    try:
        run = converge(job_network_subnets=["10.99.4.0/24"], check=False)
    finally:
        ep1.host.run("ip route delete 10.99.0.0/16")
    assert "10.99.4.0/24 overlaps 10.99.0.0/16" in run.output
    assert ep1.host.out("cat /etc/larkpool/job-network.json") == settings


def test_400_gbit_reaches_the_slot_and_the_kernel_whole(lab, ep1, start, converge):
    wait_until(lambda: not ep1.ask("status")["jobs"], "an idle node")
    converge(job_network_bandwidth="400Gbit", job_network_max_request="400Gbit")
    wait_until(lambda: ep1.advertised("Bandwidth") == "400000", "the slot")
    job = start(ep1, request_bandwidth=800)
    lab.module("ep1", "larkpool.htcondor.job_queue", {"job": job.id, "rate": "400Gbit"})
    name = f"1:{ep1.queue_of(job)['queue'] + 1:x}"
    assert "rate 800Mbit ceil 400Gbit" in ep1.host.out(f"tc class show dev lark-out classid {name}")
    assert "rate 404Gbit" in ep1.host.out(f"tc qdisc show dev lark-out parent {name}")
    assert ep1.goodput(job) > 20


def test_routed_mode_starts_once_the_node_is_idle(lab, ep1, start, converge, undisturbed):
    for subnet, gateway in zip(ROUTED, (ep1.host.address, ep1.host.address6), strict=True):
        for name in ("wan", "ap1", "cm1"):
            lab[name].run(f"ip route replace {subnet} via {gateway}")
    old = start(ep1, request_bandwidth=10)
    run = converge(job_network_mode="routed", job_network_subnets=ROUTED)
    assert run.result("ep1", "Run the agent")["pending"]
    assert seen_by_wan(lab, ep1, old)[0] == ep1.host.address
    undisturbed(old)
    old.remove()
    wait_until(lambda: "10.78.1.1/24" in ep1.host.out("ip address"), "the new mode")

    job = start(ep1, request_bandwidth=10)
    assert seen_by_wan(lab, ep1, job) == ep1.queue_of(job)["addresses"]
    assert ep1.queue_of(job)["addresses"][1].startswith("fd78:1::")
    ep1.assert_capped(job, 10)


@pytest.mark.parametrize(
    "addresses", [["10.77.0.100-10.77.0.103", "fd77::100-fd77::1ff"], ["dhcp"]], ids=["static", "dhcp"]
)
def test_bridged_jobs_are_neighbours_of_their_host(lab, ep1, start, converge, addresses):
    wan = lab["wan"]
    # Either way the node gets four addresses, which is fewer than it would like to keep ready.
    wan.run(
        "systemctl is-active dhcp || systemd-run --unit dhcp dnsmasq -k --port=0 --no-ping -l /run/leases "
        "--dhcp-range=10.77.0.200,10.77.0.203,2m --dhcp-option=3,10.77.0.1 --dhcp-option=58,5"
    )
    wait_until(lambda: not ep1.ask("status")["jobs"], "an idle node")
    converge(job_network_mode="bridged", job_network_addresses=addresses)
    job, neighbour = start(ep1, request_bandwidth=10), start(ep1)
    own = ep1.queue_of(job)["addresses"]
    assert own[0].startswith("10.77.0.2" if addresses == ["dhcp"] else "10.77.0.10")
    assert seen_by_wan(lab, ep1, job) == own
    for address in own:
        wan.run(["ping", "-c", "1", "-w", "10", address])
        ep1.inside(neighbour, f"ping -c 1 -w 10 {address}")
    ep1.assert_capped(job, 10)
    if addresses == ["dhcp"]:
        ep1.restart_agent()
        for _ in range(2):
            lease = wan.out(f"grep ' {own[0]} ' /run/leases")
            wait_until(lambda: wan.out(f"grep ' {own[0]} ' /run/leases") != lease, "a renewal")  # noqa: B023
        job.remove()
        wait_until(lambda: lease.split()[1] not in wan.out("cat /run/leases"), "the job's MAC to lose its lease")


def test_turning_off_spares_a_job_and_then_leaves_nothing(lab, ep1, start, converge, undisturbed):
    job = start(ep1, request_bandwidth=10)
    converge(job_network_enabled=False)
    ep1.assert_capped(job, 10)
    assert ep1.host.address in ep1.run("/usr/bin/hostname -I")
    assert "RequestBandwidth" in ep1.host.out("condor_config_val -startd START").replace("BANDWIDTH", "Bandwidth")
    undisturbed(job)
    job.remove()
    wait_until(lambda: not ep1.host.ok("systemctl is-active larkpool-agent"), "the agent to leave after the last job")

    converge(job_network_enabled=False)
    assert "lark" not in ep1.host.out("ip link; ip netns; nft list ruleset; systemctl list-unit-files; ls /opt")
    assert not ep1.host.ok("test -e /run/larkpool")
    assert not ep1.host.out("for table in bridge qos queue; do ovs-vsctl list $table; done")
    assert not converge(job_network_enabled=False).changed

    assert ("ep1", "Run the agent") in lab.converge(args=["--limit=ep1", "--check", "--diff"]).changed
    assert not ep1.host.ok("ls /opt/larkpool || ls /etc/larkpool/job-network.json")

    converge(job_network_bandwidth=None)
    wait_until(lambda: ep1.advertised("Bandwidth") == "9000", "90% of a veth's 10 Gbit/s")
    assert "10.255.24" in ep1.run("/usr/bin/hostname -I", request_bandwidth=10)
