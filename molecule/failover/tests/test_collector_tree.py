"""Child collectors and brokers."""

import re

import pytest

from larkpool.lab import wait_until

MANAGERS = ("cm1", "cm2")
pytestmark = pytest.mark.usefixtures("long_jobs")


def sockets(lab, host, knob="STARTD.COLLECTOR_HOST"):
    return set(re.findall(r"sock=(\w+)", lab[host].out(["condor_config_val", knob], check=False)))


def extras(lab, manager):
    return set(re.findall(r"condor_collector .*-sock (\w+)", lab[manager].out("ps -eo args")))


def slot(pool, manager, worker, socket=""):
    return pool.ads(manager, f'PartitionableSlot && Machine == "{worker}"', socket)


def test_workers_report_to_a_child_on_each_manager_and_tools_ask_the_top(lab, pool):
    (child,) = sockets(lab, "ep2")
    for manager in MANAGERS:
        assert slot(pool, manager, "ep2", child)[0]["AuthenticatedIdentity"] == "ep2@_execute"
        assert slot(pool, manager, "ep2")[0]["AuthenticatedIdentity"].startswith("condor@")
        assert not pool.ads(manager, 'MyType == "Scheduler"', child)
    assert lab["ep2"].out("condor_status -master -af Machine").split() == ["ap1", "ap2", "cm1", "cm2", "ep1", "ep2"]
    assert slot(pool, "cm1", "ep1")[0]["MyAddress"].count("sock%3dccb1") == 2


@pytest.mark.parametrize("worker", ["ep1", "ep2"])
def test_a_claim_is_made_in_the_session_of_the_match(lab, worker):
    claims = re.findall(
        r"PERMISSION GRANTED to (\S+) .*REQUEST_CLAIM", lab[worker].out("cat /var/log/condor/StartLog*")
    )
    assert set(claims) == {"submit-side@matchsession"}


def test_a_child_passes_on_a_hosts_own_ad_and_its_withdrawal_and_no_other_hosts_ad(lab, pool):
    child = lab["ep2"].out("condor_config_val STARTD.COLLECTOR_HOST").split(",")[0]

    def send(command, ad):
        lab["ep2"].run(["condor_advertise", "-pool", child, command], input=ad, check=False)

    def names():
        return [ad["Name"] for ad in pool.ads("cm1", 'regexp("^extra@", Name)')]

    for machine in ("ep1", "ep2"):
        ad = f'MyType = "Machine"\nName = "extra@{machine}"\nMachine = "{machine}"\nMyAddress = "<10.77.0.15:9618>"\n'
        send("UPDATE_STARTD_AD", ad)
    assert wait_until(names, "the ad to be forwarded") == ["extra@ep2"]
    send("INVALIDATE_STARTD_ADS", 'MyType = "Query"\nTargetType = "Machine"\nRequirements = Name == "extra@ep2"\n')
    wait_until(lambda: not names(), "the ad to be withdrawn")


def test_a_manager_administers_workers_through_children_and_brokers(lab, pool):
    before = slot(pool, "cm2", "ep1")[0]["DaemonLastReconfigTime"]
    lab["cm2"].run(["condor_reconfig", "-constraint", 'Machine == "ep1"'])
    wait_until(lambda: slot(pool, "cm2", "ep1")[0]["DaemonLastReconfigTime"] > before, "ep1 to be reconfigured")
    patient = {"name": "95-patient", "knobs": {"MAXJOBRETIREMENTTIME": 3600}}
    lab.module("ep2", "larkpool.htcondor.condor_config", patient)
    wait_until(lambda: slot(pool, "cm2", "ep2")[0]["MaxJobRetirementTime"] == 3600, "ep2 to spare its job")
    lab["cm2"].run("condor_drain slot1@ep2")
    wait_until(lambda: slot(pool, "cm2", "ep2")[0].get("Draining"), "ep2 to drain")
    lab["cm2"].run("condor_drain -cancel slot1@ep2")
    wait_until(lambda: not slot(pool, "cm2", "ep2")[0].get("Draining"), "ep2 to take jobs")
    lab.module("ep2", "larkpool.htcondor.condor_config", {"name": "95-patient", "state": "absent"})


def test_the_tree_shrinks_and_grows_in_any_order_of_hosts(lab, pool):
    whole, none = extras(lab, "cm1"), {"pool_child_collectors": 0, "pool_ccb_collectors": 0}
    assert whole == {"collector1", "collector2", "ccb1"}

    pool.converge("central_managers:ep1", variables=none)
    assert all(extras(lab, manager) >= {*sockets(lab, "ep2"), "ccb1"} for manager in MANAGERS)
    pool.converge("ep2", variables=none)
    pool.converge("central_managers", variables=none)
    # The job on ep1 knows its host by the old broker.
    wait_until(lambda: all(extras(lab, manager) == {"ccb1"} for manager in MANAGERS), "the children to stop")
    assert sockets(lab, "ep1", "CCB_ADDRESS") == {"ccb1"}
    pool.run_job("ep1")

    assert "uses that manager's main collector" in pool.converge("cm1:ep2").output
    assert lab["ep2"].out("condor_config_val STARTD.COLLECTOR_HOST").endswith(" 10.77.0.11:9700")
    pool.run_job("ep2")
    pool.converge("cm2")
    pool.converge("execute_points")
    assert extras(lab, "cm2") == whole
    assert not lab["ep2"].ok("ls /etc/condor/config.d/*detour*")
    (child,) = sockets(lab, "ep2")
    wait_until(lambda: slot(pool, "cm2", "ep2", child), "ep2 to report to its child")
