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
