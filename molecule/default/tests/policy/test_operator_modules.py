"""condor_info and condor_user."""

IDLE, RUNNING, HELD = 1, 2, 5


def test_info_answers_each_query(pool):
    cluster = int(pool.submit("user1", "hold = true", '+Note = "{{ 6 * 7 }} \\"[x]"', "+Formula = a + 1", count=2))
    found = pool.module("condor_info", query="jobs", constraint="ProcId == 1", attributes="clusterid,Note,Formula")
    assert found["ads"] == [{"clusterid": cluster, "Note": '{{ 6 * 7 }} "[x]', "Formula": "a + 1"}]
    found = pool.module("condor_info", "--check", query="jobs", attributes=["all"], limit=1)
    assert (found["truncated"], [ad["Cmd"] for ad in found["ads"]]) == (True, ["/bin/sleep"])
    assert pool.module("condor_info", attributes=["TotalCpus"])["ads"] == [{"TotalCpus": 9}]
    kinds = {ad["MyType"] for ad in pool.module("condor_info", query="daemons")["ads"]}
    assert {"Scheduler", "Negotiator", "DaemonMaster"} <= kinds and "Machine" not in kinds
    (user,) = pool.module("condor_info", query="users", constraint='Owner == "user1"')["ads"]
    assert user["User"] == "user1@example.org"
    (group,) = pool.module("condor_info", query="priorities", constraint='Name == "capped"')["ads"]
    assert group["IsAccountingGroup"] is True
    found = pool.module("condor_info", query="config", knobs=["num_cpus", "NOT_SET"], daemon="startd")
    assert found["config"] == {"num_cpus": "9", "NOT_SET": None}


def with_knob(pool, setting):
    """Arguments that make the module's tools see another value for a knob."""
    pool.host.write("/opt/python-with-knob", f'#!/bin/sh\n_CONDOR_{setting} exec python3 "$@"\n', mode="755")
    return "-e", "ansible_python_interpreter=/opt/python-with-knob"


def test_a_host_with_no_schedd_asks_the_others(pool):
    cluster = int(pool.submit("user1", "hold = true"))
    found = pool.module("condor_info", *with_knob(pool, "DAEMON_LIST=MASTER"), query="jobs")
    assert found.get("msg") is None
    assert [(ad["ClusterId"], ad["LarkpoolProject"]) for ad in found["ads"]] == [(cluster, "atlas")]


def test_errors_name_the_cause(pool):
    assert (
        "collector does not answer" in pool.module("condor_info", *with_knob(pool, "COLLECTOR_HOST=127.0.0.1:1"))["msg"]
    )
    assert "compare with ==" in pool.module("condor_info", query="jobs", constraint="JobStatus = 2")["msg"]
    unprivileged = pool.module("condor_user", "--become", "--become-user=user1", name="user1", priority_factor=1)
    assert "become" in unprivileged["msg"]


def test_a_priority_factor_holds_in_each_of_the_users_projects(pool):
    names = ["cms.user2@example.org", "capped.user2@example.org"]

    def factors():
        table = pool.host.out("condor_userprio -negotiator -allusers -af Name PriorityFactor").splitlines()
        return {name: round(float(factor)) for name, factor in map(str.split, table) if name in names}

    rehearsal = pool.module("condor_user", "--check", "--diff", name="user2", priority_factor=2500)
    assert rehearsal["changed"] and rehearsal["diff"]["after"] == {"priority_factors": dict.fromkeys(names, 2500)}
    assert 2500 not in factors().values()
    assert pool.module("condor_user", name="user2", priority_factor="2500")["changed"]
    assert factors() == dict.fromkeys(names, 2500)
    assert not pool.module("condor_user", name="user2@EXAMPLE.org", priority_factor=2500)["changed"]


def test_a_ban_stops_new_jobs_and_spares_running_ones(pool):
    running = pool.submit("user3")
    idle = pool.submit("user3", "requirements = false")
    own_hold = pool.submit("user3", "hold = true")
    factory = pool.submit("user3", "requirements = false", "max_materialize = 1", count=2)
    pool.wait_for(running, RUNNING)
    pool.wait_for(factory, IDLE)
    ban = {"name": "user3", "banned": True, "reason": 'Call us, "now" $(X)'}
    assert pool.module("condor_user", "--check", **ban)["changed"]
    pool.submit("user3", "hold = true")
    try:
        assert pool.module("condor_user", **ban)["jobs"] == []
        assert ban["reason"] in pool.try_submit("user3").stderr
        pool.submit("user1", "hold = true")
        assert pool.module("condor_info", query="bans")["ads"] == [
            {"User": "user3@example.org", "Reason": ban["reason"]}
        ]
        pool.host.run(["condor_rm", f"{factory}.0"])
        pool.wait_for(f"{factory}.1", IDLE)
        assert pool.lab.converge().changed == []
        held = sorted(pool.module("condor_user", **ban, jobs="hold_idle")["jobs"])
        assert held == sorted([f"{idle}.0", f"{factory}.1"])
        assert not pool.module("condor_user", **ban, jobs="hold_idle")["changed"]
        assert [pool.jobs(cluster)[0]["JobStatus"] for cluster in (running, idle)] == [RUNNING, HELD]
    finally:
        lifted = pool.module("condor_user", name="user3", banned=False)
    assert sorted(lifted["jobs"]) == held
    assert [pool.jobs(cluster)[0]["JobStatus"] for cluster in (running, idle, own_hold)] == [RUNNING, IDLE, HELD]
    pool.submit("user3", "hold = true")
