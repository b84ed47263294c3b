"""Whose a job is."""

from larkpool.lab import wait_until


def test_a_user_of_two_projects_gets_the_one_that_the_job_names(start, near):
    named = start("ep2", "user1", accounting_group="other")
    assert named.project == "other"
    near(named.goodput(5201), 4)


def test_a_foreign_user_with_a_local_users_name_is_not_that_user(lab, start, world, info):
    """ap2 stands in for an access point that flocks here: it has another domain, and lets jobs name any project."""
    foreign = lab["ap2"]
    foreign.write(
        "/etc/condor/config.d/zzz-foreign",
        "UID_DOMAIN = elsewhere.test\nJOB_TRANSFORM_NAMES =\nIMMUTABLE_JOB_ATTRS =\n",
    )
    foreign.run("systemctl restart condor")
    wait_until(lambda: foreign.ok("condor_q", user="user1"), "the schedd")
    stranger = start("ep2", "user1", access_point="ap2", **{"+LarkpoolProject": '"cms"'})
    local = start("ep2", "user1")
    (row,) = info(user="user1@elsewhere.test")["jobs"]
    assert (row["queue"], row["why"]) == ("unclassified", "user1@elsewhere.test is in no project")
    assert row["rules"] == ["keep_inside user1@elsewhere.test (job_network_policy[0])"]
    local.reaches_all(world)
    stranger.reaches_all([lab["ap1"].address])
    assert not stranger.reaches(world)
    lifted = {"action": "keep_inside", "user": "user1@elsewhere.test", "state": "absent"}
    result = lab.module("ep2", "larkpool.htcondor.network_policy", lifted)
    assert not result.changed and "Still in force" in result.output


def test_new_members_and_rules_bind_running_jobs_and_outlast_an_attempt_to_turn_them_off(lab, start, world):
    tenant = start("ep2", "user2")
    moved = {
        "pool_projects": [{"name": "cms", "members": "user1, user2"}, {"name": "other"}],
        "job_network_policy": [{"action": "block", "projects": "cms"}],
    }
    lab.converge(variables=moved, args=["--limit=ep2"])
    assert not tenant.reaches(world)
    lab.converge(args=["--limit=ep2"])
    tenant.reaches_all(world)

    lab.module("ep2", "larkpool.htcondor.network_policy", {"user": "user2"})
    off = {"job_network_enabled": False, "job_network_policy": []}
    refused = lab.converge(variables=off, args=["--limit=ep2"], check=False).result("ep2")
    lab.module("ep2", "larkpool.htcondor.network_policy", {"user": "user2", "state": "absent"})
    assert "first lift those with network_policy" in refused["msg"]


def test_a_dhcp_lease_is_kept_until_its_jobs_flows_are_gone(lab, start, in_step, near, border):
    server = lab["ap1"]
    server.run(
        "systemd-run --unit dhcp dnsmasq -k --port=0 --no-ping -l /run/leases"
        " --dhcp-range=10.77.0.200,10.77.0.209,1h --dhcp-option=3,10.77.0.1"
    )
    lab.converge(variables={"ep3_addresses": "dhcp"}, args=["--limit=cm1,ep3"])
    tenant = start("ep3", "user2")
    in_step()
    near(tenant.goodput(5202, "-4"), 4)
    lease = server.out(f"grep ' {tenant.addresses[0]} ' /run/leases").split()[1]
    lab["cm1"].run("systemctl stop larkpool-controller")
    try:
        tenant.end()
        wait_until(lambda: not lab["ep3"].ok(f"test -e /run/netns/{tenant.namespace}"), "the namespace to go")
        start("ep3", "user1")
        assert lease in server.out("cat /run/leases")
    finally:
        lab["cm1"].run("systemctl start larkpool-controller")
    wait_until(lambda: lease not in server.out("cat /run/leases"), "the lease to be given back")
