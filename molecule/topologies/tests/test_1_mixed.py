"""One pool across a firewall, two NATs and both IP versions."""

import pytest

from larkpool.lab import wait_until

WORKERS = ("farm1", "campus1", "six1", "open1", "ranged1")


def connects(host, address, port):
    return host.ok(["python3", "-c", f"import socket; socket.create_connection(({address!r}, {port}), 2)"])


def test_the_walls_are_real(lab, together):
    tries = {
        ("10.1.0.21", 9618): False,
        ("10.2.0.11", 9620): False,
        ("203.0.113.2", 9620): True,
        ("fd7a::21", 9618): False,
        ("198.51.100.10", 22): False,
        ("198.51.100.10", 20000): True,
    }
    assert dict(zip(tries, together(lambda each: connects(lab["cm1"], *each), tries), strict=True)) == tries


def test_each_host_advertises_where_it_can_be_reached(lab, advertised):
    at = {name: advertised(lab, name) for name in lab.hosts}
    assert {name for name in at if at[name].ccb} == {"farm1", "campus1", "six1"}
    assert (at["cm2"].port, at["ap1"].private_address.host) == (20000, "10.1.0.11")
    assert at["ap2"].addrs == (("203.0.113.2", 9620), ("fd79::11", 9620))
    assert at["open1"].addrs == (("fd77::21", 9618),)
    assert 20000 <= at["ranged1"].port <= 20100
    assert not at["ranged1"].sock


def test_htcondor_stays_off_the_management_network(lab):
    assert connects(lab["cm1"], "fd77::21", 9618)
    assert not connects(lab["cm1"], "10.77.0.21", 9618)


@pytest.mark.parametrize("access_point", ["ap1", "ap2"])
def test_a_job_runs_on_every_worker_and_its_owner_can_look_in(lab, prove, together, access_point):
    proofs = [prove(lab, access_point, worker, shaped=worker != "ranged1") for worker in WORKERS]
    together(lambda proof: proof.job.wait_running(), proofs)
    # A user's tool waits for the call back on the broker's first address family, which six1 lacks.
    reachable = [proof for proof in proofs if proof.ep.name != "six1"]
    assert together(lambda proof: proof.shell(), reachable) == ["sent"] * len(reachable)
    together(lambda proof: proof.finish(), proofs)


def test_doctor_finds_nothing_wrong(lab):
    lab.playbook("larkpool.htcondor.doctor")


def test_the_preferred_ip_version_is_used(lab):
    def peers(host):
        return {line.split()[3] for line in lab[host].out("ss -Htn state established dport = :9618").splitlines()}

    assert "[fd77::10]:9618" in peers("ap1")
    assert "10.77.0.10:9618" in peers("ap2")
    assert "10.77.0.10:9618" not in peers("ap1")


def test_a_manager_administers_a_worker_behind_nat(lab):
    for worker in ("farm1", "six1"):
        assert lab["cm1"].out(["condor_config_val", "-name", f"slot1@{worker}", "-startd", "NUM_CPUS"]) == "4"


def test_neighbours_need_no_broker(lab, prove, together):
    """Each router drops what the worker sends to either manager, once the job has been matched."""
    proofs = {"farm": prove(lab, "ap1", "farm1"), "campus": prove(lab, "ap2", "campus1")}
    together(lambda proof: proof.job.wait_running(), proofs.values())
    cut = "table ip cut {{ chain c {{ type filter hook forward priority -5; oifname uplink ip saddr {} drop; }}; }}"
    try:
        for zone, proof in proofs.items():
            lab.wire.run(["nft", cut.format(proof.ep.address)], zone)
        assert [proof.shell() for proof in proofs.values()] == ["sent", "sent"]
    finally:
        for zone in proofs:
            lab.wire.run("nft delete table ip cut", zone, check=False)
    together(lambda proof: proof.finish(), proofs.values())


def test_a_busy_worker_keeps_its_job_and_its_port_until_it_is_idle(lab, prove, advertised):
    def move(**options):
        moved = {"pool_port": "{{ 9777 if inventory_hostname == 'open1' else None }}"}
        return lab.converge(args=["--limit=open1"], variables=moved, **options)

    first = prove(lab, "ap1", "open1")
    first.job.wait_running()
    assert "SHARED_PORT_PORT" in move().result("open1", "Apply the configuration")["restart_pending"]
    assert first.shell() == "sent"
    prove(lab, "ap2", "open1").finish()
    first.finish()
    wait_until(lambda: not lab["open1"].ok("pgrep -x condor_starter"), "the starters to exit")
    move()
    assert advertised(lab, "open1").port == 9777
    prove(lab, "ap1", "open1").finish()
    wait_until(lambda: not lab["open1"].ok("pgrep -x condor_starter"), "the starter to exit")
    lab.converge(args=["--limit=open1"])


def test_a_job_behind_nat_outlives_its_schedd_and_one_broker(lab, prove, advertised):
    wait_until(lambda: len(advertised(lab, "farm1").ccb) == 2, "farm1 to have both brokers")
    proofs = [prove(lab, "ap2", worker) for worker in ("farm1", "six1")]
    for proof in proofs:
        proof.job.wait_running()
    lab["cm2"].run("systemctl stop condor")
    try:
        lab["ap2"].run("systemctl restart condor")
        for proof in proofs:
            wait_until(lambda proof=proof: "Job reconnected" in proof.job.read("log"), "the job to reconnect", 180)
            proof.finish()
    finally:
        lab["cm2"].run("systemctl start condor")
