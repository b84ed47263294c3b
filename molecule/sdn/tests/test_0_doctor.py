"""Doctor on a site with two controllers, a switch, a transfer server and jobs in every address mode."""

from larkpool.lab import wait_until


def findings(lab):
    report = lab.playbook("larkpool.htcondor.doctor", check=False).results[-1].result
    assert report["examined"] == 7
    return report["findings"]


def test_no_false_alarm(lab, tenants, in_step):
    in_step()
    assert findings(lab) == []


def test_a_dead_standby_controller_is_one_finding(lab, ask, in_step):
    active = ask(lab["cm1"], "controller", "status")["active"]
    (standby,) = {"cm1", "ap1"} - {active}
    lab[standby].run("systemctl stop larkpool-controller")
    try:
        assert [(each["check"], each["hosts"]) for each in findings(lab)] == [("daemons.stopped", [standby])]
    finally:
        lab[standby].run("systemctl start larkpool-controller")
    wait_until(lambda: (ask(lab[standby], "controller", "status") or {}).get("settled"), "the standby to return")
    in_step()
