"""Files, reconfigs and restarts, none of which may cost a job."""

import json
from concurrent.futures import ThreadPoolExecutor

from larkpool.lab import wait_until

CONFIG = "/etc/condor/config.d"
PENDING = "/var/lib/larkpool/pending.json"
APPLY = "Apply the configuration"


def pid(host, daemon="startd"):
    return host.out(f"pgrep -ox condor_{daemon}")


def condor_config(lab, host, check=True, **arguments):
    return lab.module(host, "larkpool.htcondor.condor_config", arguments, check=check).result(host)


def test_drift_is_mended_and_other_files_are_left_alone(lab, converge):
    ep = lab["ep1"]
    planned, startd = ep.out(f"cat {CONFIG}/10-larkpool-pool.conf"), pid(ep)
    ep.run(f"cd {CONFIG}; echo 'A = 1' | tee -a 10-larkpool-pool.conf 45-larkpool-gone.conf 99-cvmfs.conf")
    lab["ep2"].run("systemctl disable --now condor")
    preview = converge("ep1,ep2", None, "--check", "--diff")
    assert {host for host, _ in preview.changed} == {"ep1", "ep2"}
    assert "-A = 1" in preview.output
    assert ep.ok(f"test -e {CONFIG}/45-larkpool-gone.conf")
    assert not lab["ep2"].ok("systemctl is-active condor")

    converge("ep1,ep2")
    assert ep.out(f"cat {CONFIG}/10-larkpool-pool.conf") == planned
    assert ep.ok(f"test ! -e {CONFIG}/45-larkpool-gone.conf && rm {CONFIG}/99-cvmfs.conf")
    assert pid(ep) == startd
    assert lab["ep2"].ok("systemctl is-active condor && systemctl is-enabled condor")


def test_an_operator_sets_and_unsets_a_knob(lab):
    ep = lab["ep1"]
    assert condor_config(lab, "ep1", name="95-call", knobs={"ON_CALL": "me"})["action"] == "reconfig"
    wait_until(lambda: ep.run("condor_config_val -startd ON_CALL", check=False).stdout == "me\n", "the reconfig")
    assert not condor_config(lab, "ep1", name="95-call", knobs={"ON_CALL": "me"})["changed"]
    assert condor_config(lab, "ep1", name="95-call", state="absent")["files"] == ["95-call"]


def test_a_bad_change_changes_nothing(lab):
    before = lab["ep1"].out(f"md5sum {CONFIG}/*")
    for cause, arguments in {
        "95-bad": {"files": {"94-good": "A = 1\n", "95-bad": "use feature : NoSuchFeature\n"}},
        "which this host doesn't have": {"name": "95-bad", "knobs": {"NETWORK_INTERFACE": "10.77.0.99"}},
        "was not written by Larkpool": {"name": "00-htcondor-9.0.config", "state": "absent"},
    }.items():
        assert cause in condor_config(lab, "ep1", check=False, **arguments)["msg"]
    assert lab["ep1"].out(f"md5sum {CONFIG}/*") == before


def test_a_restart_waits_until_the_host_is_idle(lab, converge, long_job, slot):
    ep, running = lab["ep1"], long_job("ep1")
    startd = pid(ep)
    assert converge("ep1", {"NUM_CPUS": 5}).result("ep1", APPLY)["restart_pending"] == ["NUM_CPUS"]
    again = converge("ep1", {"NUM_CPUS": 5})
    assert not again.changed
    assert "ep1 needs a restart for NUM_CPUS" in again.output
    assert pid(ep) == startd
    running.finish()
    assert converge("ep1", {"NUM_CPUS": 5}).result("ep1", APPLY)["action"] == "restart"
    assert slot("ep1", "TotalCpus") == "5.0"
    assert not ep.ok(f"test -e {PENDING}")
    converge("ep1")


def test_a_busy_host_keeps_a_role_that_it_lost(lab, converge, long_job, edited_inventory):
    running, startd = long_job("ep1"), pid(lab["ep1"])
    moved = edited_inventory(execute_points=["ep2"], access_points=["ap1", "ep1"])
    assert "DAEMON_LIST" in converge("ep1", inventory=moved).result("ep1", APPLY)["restart_pending"]
    running.finish()
    assert pid(lab["ep1"]) == startd
    assert converge("ep1").result("ep1", APPLY)["restart_pending"] == []
    assert not lab["ep1"].ok("pgrep -x condor_schedd")
    lab["ep1"].run("rm /etc/condor/passwords.d/AP")


def test_a_run_killed_after_the_swap_loses_no_restart(lab, converge, slot):
    ep = lab["ep2"]
    startd = pid(ep)
    dies = '#!/bin/sh\n[ "$1" = show ] && exec /usr/bin/systemctl "$@"\nkill -KILL $PPID\n'
    ep.write("/usr/local/sbin/systemctl", dies, mode="755")
    try:
        assert converge("ep2", {"MEMORY": 999}, check=False).rc
    finally:
        ep.run("rm /usr/local/sbin/systemctl")
    assert (ep.out("condor_config_val MEMORY"), pid(ep)) == ("999", startd)
    assert list(json.loads(ep.out(f"cat {PENDING}"))["knobs"]) == ["MEMORY"]
    assert converge("ep2", {"MEMORY": 999}).result("ep2", APPLY)["action"] == "restart"
    assert slot("ep2", "TotalMemory") == "999"
    converge("ep2")


def test_a_job_that_starts_after_the_look_for_jobs_is_spared(lab, long_job):
    ep = lab["ep1"]
    # Holds the run between its first look and the closing of the gate.
    stalls = (
        '#!/bin/sh\n[ "$1" = reload ] && touch /run/stalled && until [ -e /run/go ]; do sleep 0.2; done\n'
        'exec /usr/bin/systemctl "$@"\n'
    )
    ep.write("/usr/local/sbin/systemctl", stalls, mode="755")
    with ThreadPoolExecutor() as background:
        try:
            change = background.submit(condor_config, lab, "ep1", name="95-more", knobs={"NUM_CPUS": 7})
            wait_until(lambda: ep.ok("test -e /run/stalled"), "the run to find the host idle")
            running = long_job("ep1")
        finally:
            ep.run("touch /run/go")
        assert change.result()["restart_pending"] == ["NUM_CPUS"]
    ep.run("rm /usr/local/sbin/systemctl /run/go /run/stalled")
    assert not ep.ok(f"test -e {CONFIG}/zzz-larkpool.gate")
    assert condor_config(lab, "ep1", name="95-more", state="absent")["restart_pending"] == []
    running.finish()


def test_roll_restarts_an_access_point_under_its_jobs_and_drains_an_execute_point(lab, converge, long_job):
    ap, ep, running = lab["ap1"], lab["ep1"], long_job("ep1")
    schedd, startd = pid(ap, "schedd"), pid(ep)
    converge("ap1,ep1", {"SOCKET_LISTEN_BACKLOG": 400})
    assert (pid(ap, "schedd"), pid(ep)) == (schedd, startd)

    impatient = lab.playbook(
        "larkpool.htcondor.roll", args=["-lap1,ep1"], variables={"pool_roll_timeout": 2}, check=False
    )
    assert impatient.rc
    assert pid(ap, "schedd") != schedd
    assert pid(ep) == startd
    assert not ep.ok(f"test -e {CONFIG}/zzz-larkpool.gate")

    with ThreadPoolExecutor() as background:
        roll = background.submit(lab.playbook, "larkpool.htcondor.roll", args=["--limit=ep1"])
        try:
            wait_until(lambda: ep.ok(f"test -e {CONFIG}/zzz-larkpool.gate"), "the drain to begin")
        finally:
            running.finish()
        roll.result()
    assert pid(ep) != startd
    converge("ap1,ep1")


def test_check_mode_shows_a_bare_host_its_files_and_touches_nothing(lab, converge, edited_inventory):
    inventory = edited_inventory(execute_points=["ep1", "ep2", "spare"])
    run = converge("spare", None, "--check", "--diff", inventory=inventory)
    assert "install HTCondor" in run.output
    assert "+NETWORK_INTERFACE = 10.77.0.14" in run.output
    assert not lab["spare"].ok("test -e /etc/condor -o -e /var/lib/larkpool")
