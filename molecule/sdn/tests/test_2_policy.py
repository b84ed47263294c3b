"""Block, isolate and keep inside."""

import pytest

from larkpool.lab import wait_until

NODES = ("ep1", "ep2", "ep3")
# The first thing that the job does is to try the network. Then it uses chirp, and outlasts a keep-alive.
FIRST_PACKET = """\
for family in 4 6; do curl -$family --silent --max-time 5 wan:7007 --http0.9 >/dev/null; echo $?; done
cat input >result
$(condor_config_val LIBEXEC)/condor_chirp set_job_attr Chirped 7
sleep 17
"""


def test_a_block_holds_from_the_first_packet_and_spares_htcondor(lab, tenants, world, policy, together):
    inside = [lab["ap1"].spec.address, lab["ap1"].spec.address6]
    run = policy(user="user1")
    assert run.result("ep2")["jobs"] == [tenants["ep2", "user1"].job.id]
    assert not policy(users=["user1@SDN.test"]).changed
    commands = {"transfer_input_files": "input", "+WantIOProxy": "true"}
    jobs = [
        lab["ap1"].submit(
            FIRST_PACKET, files={"input": "x" * 3_000_000}, requirements=f'Machine == "{node}"', **commands
        )
        for node in NODES
    ]
    for node in NODES:
        blocked, free = tenants[node, "user1"], tenants[node, "user2"]
        assert not blocked.reaches([*world, *inside]) | blocked.reaches([*world, *inside], protocol="udp")
        assert not blocked.reaches(inside, port=9618), "HTCondor's port is open to the starter, not to the job"
        free.reaches_all([*world, *inside])
    others = [tenants[node, "user1"].addresses for node in ("ep2", "ep3")]
    assert not tenants["ep1", "user2"].reaches([address for each in others for address in each])
    for job in jobs:
        ad = job.wait()
        assert (ad["ExitCode"], ad["NumShadowStarts"], ad["Chirped"]) == (0, 1, 7)
        assert job.read().split() == ["7", "7"]
        assert len(job.read("result")) == 3_000_000


def test_a_block_needs_no_controller_outlasts_site_and_can_be_lifted(
    lab, tenants, world, policy, conversation, in_step
):
    blocked = tenants["ep1", "user1"]
    conversation(blocked, world[0])
    conversation(tenants["ep1", "user2"], world[1])
    for controller in ("cm1", "ap1"):
        lab[controller].run("systemctl stop larkpool-controller")
    try:
        policy(project="CMS")
        assert not blocked.reaches(world)
        lab["ep1"].run("systemctl restart larkpool-agent")
        lab.module("ep2", "larkpool.htcondor.network_policy", {"project": "cms", "state": "absent"})
        converged = lab.converge(args=["--limit=ep1,ep2"])
        assert "block project cms, is missing on ep2" in " ".join(converged.output.split())
        assert "an operator's rule is in force: block project cms" in " ".join(converged.output.split())
        assert not blocked.reaches(world)
        question = {"job": blocked.job.id, "destination": "wan", "port": 443}
        (row,) = lab.module("ep1", "larkpool.htcondor.sdn_info", question).result("ep1")["jobs"]
        assert row["verdict"] == {"allowed": False, "why": "block project cms (network_policy): no exception covers it"}
        assert policy(project="cms", state="absent").changed
        blocked.reaches_all(world)
    finally:
        for controller in ("cm1", "ap1"):
            lab[controller].run("systemctl start larkpool-controller")
    in_step()


def test_keep_inside_with_exceptions_by_network_and_port(lab, tenants, world, policy, conversation, info):
    inside = [lab["ap1"].spec.address, lab["ap1"].spec.address6]
    for node in NODES:
        conversation(tenants[node, "user2"], inside[0])
    allow = [{"networks": world[0], "ports": "5201-5202", "protocol": "tcp"}, {"networks": world[1], "ports": 22}]
    policy(action="keep_inside", project="other", allow=allow)
    for node in NODES:
        kept = tenants[node, "user2"]
        kept.reaches_all(inside)
        assert not kept.reaches(world) | kept.reaches(world, protocol="udp")
        assert (kept.reaches(world, port=5201), kept.reaches(world, port=22)) == ({world[0]}, {world[1]})
        tenants[node, "user1"].reaches_all(world)
    assert not lab["wan"].ok(f"timeout 1 bash -c ': </dev/tcp/{tenants['ep3', 'user2'].addresses[0]}/7007'")
    assert lab["wan"].ok(f"timeout 9 bash -c ': </dev/tcp/{tenants['ep3', 'user1'].addresses[0]}/7007'")
    for port, allowed in ((5202, True), (5203, False)):
        destination = {"address": world[0], "port": port, "protocol": "tcp"}
        (row,) = info(job=tenants["ep2", "user2"].job.id, destination=destination)["jobs"]
        assert row["verdict"]["allowed"] is allowed
        assert "keep_inside project other" in row["verdict"]["why"]


@pytest.mark.parametrize("whom", [{"everyone": True}, {"user": "user1"}], ids=["everyone", "one"])
def test_isolation_on_one_host_and_across_hosts(tenants, world, policy, together, whom):
    public = [tenant for (node, _), tenant in tenants.items() if node != "ep1"]

    def visible_to(tenant):
        return [each for each in (tenants.values() if tenant.host.name == "ep1" else public) if each is not tenant]

    def addresses(chosen):
        return [address for each in chosen for address in each.addresses]

    together(*(lambda t=tenant: t.reaches_all(addresses(visible_to(t))) for tenant in tenants.values()))
    policy(action="isolate", **whom)

    def check(tenant):
        # Behind NAT a job can't be told from its neighbours, so it reaches no job on another host.
        peers = [each for each in visible_to(tenant) if each.user == tenant.user and tenant in public]
        tenant.reaches_all([*addresses(peers), *world])
        others = addresses(each for each in visible_to(tenant) if each not in peers)
        assert not tenant.reaches(others, patience=1) | tenant.reaches(others, protocol="udp", patience=1)

    together(*(lambda t=tenant: check(t) for tenant in tenants.values()))


def test_with_no_controller_known_peers_stay_and_unknown_ones_are_denied(lab, tenants, policy, start, in_step):
    old, far = tenants["ep2", "user1"], tenants["ep3", "user1"]
    policy(action="isolate", everyone=True)
    old.reaches_all(far.addresses)
    wait_until(lambda: lab["ep2"].ok(f"grep -q {far.addresses[1]} /run/larkpool/peers.json"), "the peers to be stored")
    for controller in ("cm1", "ap1"):
        lab[controller].run("systemctl stop larkpool-controller")
    try:
        lab["ep2"].run("systemctl restart larkpool-agent")
        new = start("ep2", "user1")
        old.reaches_all([*far.addresses, *new.addresses])
        assert not new.reaches([*far.addresses, *tenants["ep2", "user2"].addresses], patience=1)
        lab["ep2"].run("nft flush ruleset")
        wait_until(lambda: not new.reaches(tenants["ep2", "user2"].addresses, patience=1), "the rules to return", 30)
    finally:
        for controller in ("cm1", "ap1"):
            lab[controller].run("systemctl start larkpool-controller")
    in_step()
    new.reaches_all(far.addresses)


def test_jobs_cannot_reach_the_controller(lab, tenants):
    controllers = [lab[name].spec.address for name in ("cm1", "ap1")]
    assert not tenants["ep2", "user1"].reaches(controllers, port=6654, patience=1)
    assert not tenants["ep3", "user1"].reaches(controllers, port=6653, patience=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "say whom the rule binds"),
        ({"user": "user1; drop"}, "is not a user's name"),
        ({"project": "atlas"}, "'atlas' is not in pool_projects, which has cms, other"),
        ({"user": "user1", "allow": [{"networks": "10.0.0.1/8"}]}, "has host bits set"),
    ],
)
def test_a_bad_rule_changes_nothing(lab, ask, arguments, cause):
    assert cause in lab.module("ep1", "larkpool.htcondor.network_policy", arguments, check=False).result("ep1")["msg"]
    assert not ask(lab["ep1"], "agent", "policy", job="", user="", project="", destination=None)["rules"]
