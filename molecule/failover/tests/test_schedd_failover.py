"""Two access points on one spool."""

import pytest

from larkpool.lab import wait_until

PAIR = ("ap1", "ap2")
pytestmark = pytest.mark.usefixtures("long_jobs")


def roles(pool):
    """The active host and the standby."""
    active = pool.only("schedd", PAIR)
    return active, next(host for host in PAIR if host != active)


def test_users_tools_work_on_the_standby_as_that_user(lab, pool, long_jobs):
    standby = lab[roles(pool)[1]]
    job = standby.submit("true", user="user2")
    assert job.wait()["User"] == "user2@lab.example"
    assert not standby.ok(["condor_rm", long_jobs[0].id], user="user2")
    assert long_jobs[0].ad()["JobStatus"] == 2


def test_a_spool_that_would_hide_the_queue_is_refused(lab, pool):
    active, _ = roles(pool)
    off = {"pool_failover_name": "", "pool_failover_spool": ""}
    for hosts, variables in ((PAIR, {"pool_failover_spool": "/home/elsewhere"}), ([active], off)):
        run = pool.converge(":".join(hosts), variables=variables, check=False)
        assert all("would hide" in run.result(host)["msg"] for host in hosts) and not run.changed
    assert not lab[active].ok("test -e /home/elsewhere")


def test_a_ban_is_set_on_both_hosts(lab):
    for banned in (True, False):
        run = lab.module("access_points", "larkpool.htcondor.condor_user", {"name": "user2", "banned": banned})
        assert len(run.changed) == 2
        for host in PAIR:
            submit = "condor_submit executable=/bin/true hold=true -queue 1 && condor_rm user2"
            assert lab[host].ok(submit, user="user2") != banned


def test_a_host_that_stalls_keeps_the_other_off_the_spool(lab, pool):
    active, standby = roles(pool)
    master = lab[active].out("systemctl show --value -p MainPID condor")
    lab[active].run(["kill", "-STOP", master])
    try:
        # HTCondor's own lock has expired by then, and the standby's master has taken it.
        wait_until(lambda: lab[standby].ok(f"grep '{active} still has' /var/log/condor/ScheddGuardStatus"), "the guard")
        assert pool.running("schedd", PAIR) == [active]
    finally:
        lab[active].run(["kill", "-CONT", master])


def test_running_jobs_reconnect_after_the_active_host_dies(lab, pool, long_jobs):
    active, standby = roles(pool)
    with pool.cut_off(active):
        pool.kill(active)
        wait_until(lambda: all("Job reconnected" in job.read("log") for job in long_jobs), "the jobs to reconnect", 120)
        assert [ad["Machine"] for ad in pool.ads("cm1", 'MyType == "Scheduler"')] == [standby]
        assert lab[standby].submit("true").wait(120)["ExitCode"] == 0
    pool.converge(active)
    assert pool.running("schedd", PAIR) == [standby]
    assert not pool.converge("access_points").changed
