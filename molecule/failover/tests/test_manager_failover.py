"""HAD, on port 9618 on cm1 and 9700 on cm2. Each test leaves the pool as the next one needs it."""

import time

import pytest

from larkpool.lab import wait_until

MANAGERS = ("cm1", "cm2")
ACCOUNTANT = "/var/spool/condor/Accountantnew.log"
pytestmark = pytest.mark.usefixtures("long_jobs")


def factor(lab, manager, user):
    table = lab[manager].out("condor_userprio -negotiator -allusers -af Name PriorityFactor", check=False)
    return dict(map(str.split, table.splitlines())).get(f"{user}@lab.example")


def has(lab, manager, user):
    return lab[manager].ok(["grep", "-q", f"Customer.{user}@", ACCOUNTANT])


def new_user(lab, manager):
    """One whose priority factor is 77."""
    user = f"u{time.time_ns()}"
    wait_until(lambda: lab[manager].ok("condor_userprio -negotiator"), "the negotiator to answer")
    lab.module(manager, "larkpool.htcondor.condor_user", {"name": user, "priority_factor": 77})
    return user


def test_a_roll_of_both_managers_leaves_every_host_in_both_collectors(lab, pool):
    def collectors():
        return {manager: lab[manager].out("pgrep -xo condor_collecto") for manager in MANAGERS}

    before = collectors()
    change = {"name": "95-roll", "knobs": {"COLLECTOR_ENVIRONMENT": f"ROLL={time.time_ns()}"}, "restart": "never"}
    lab.module("central_managers", "larkpool.htcondor.condor_config", change)
    lab.playbook("larkpool.htcondor.roll")
    assert not before.items() & collectors().items()
    for manager in MANAGERS:
        assert len({ad["Machine"] for ad in pool.ads(manager, 'MyType == "DaemonMaster"')}) == 6
        assert {ad["Machine"] for ad in pool.ads(manager, "PartitionableSlot")} == {"ep1", "ep2"}
        assert pool.ads(manager, 'MyType == "Scheduler"')


def test_a_partition_of_the_first_manager_and_its_healing(lab, pool):
    if pool.only("negotiator", MANAGERS) == "cm2":
        lab["cm2"].run("systemctl restart condor")
        wait_until(lambda: pool.runs("cm1", "negotiator"), "cm1 to take over", 120)
        pool.converge()
    before = new_user(lab, "cm2")  # the standby passes it on
    wait_until(lambda: has(lab, "cm2", before), "replication")
    with pool.cut_off("cm1"):
        began = time.monotonic()
        # Another user's job needs a new match. Not on ep1, where each call may first wait 20 s for the silent broker.
        job = lab["ap1"].submit("true", user="user2", requirements='Machine == "ep2"')
        job.wait_running(60)
        print(f"a new job ran {time.monotonic() - began:.0f} s after the partition")
        assert time.monotonic() - began < 60
        assert factor(lab, "cm2", before) == "77.0"
        assert pool.only("negotiator", MANAGERS) == "cm2"
        during = new_user(lab, "cm2")

        began = time.monotonic()
        assert "ep2" in lab["ap1"].out("condor_status")
        assert time.monotonic() - began < 15
        assert not pool.converge("all:!cm1").changed
    wait_until(lambda: pool.runs("cm1", "had"), "cm1 to rejoin", 120)
    assert has(lab, "cm1", during)
    assert pool.running("negotiator", MANAGERS) == ["cm2"]


def test_a_rebuilt_manager_waits_for_the_accountant_and_never_overwrites_it(lab, pool):
    user = new_user(lab, "cm2")
    for manager in MANAGERS:
        pool.kill(manager)
    lab["cm1"].run(f"rm {ACCOUNTANT}* /var/spool/condor/Version; systemctl start condor")
    wait_until(lambda: lab["cm1"].ok("condor_status -collector"), "the collector of cm1")
    pool.converge("access_points")  # so that it knows that it isn't cut off
    wait_until(lambda: lab["cm1"].ok("grep 'has no accountant' /var/log/condor/HADGuardStatus"), "cm1 to wait", 40)
    assert not pool.runs("cm1", "had")
    pool.converge()
    wait_until(lambda: factor(lab, "cm1", user) == "77.0", "the pool's priorities", 120)


def test_the_death_of_the_active_manager(lab, pool):
    active = pool.only("negotiator", MANAGERS)
    (standby,) = {*MANAGERS} - {active}
    user = new_user(lab, active)
    wait_until(lambda: has(lab, standby, user), "replication")
    pool.kill(active)
    began = time.monotonic()
    lab["ap1"].submit("true", user="user2", requirements='Machine == "ep1"').wait_running(60)
    print(f"a new job ran {time.monotonic() - began:.0f} s after the death")
    assert time.monotonic() - began < 60
    priorities = lab.module("ap1", "larkpool.htcondor.condor_info", {"query": "priorities"}).result("ap1")["ads"]
    assert {ad["Name"]: ad["PriorityFactor"] for ad in priorities}[f"{user}@lab.example"] == 77
    pool.converge()


def test_a_manager_that_only_collects_is_then_added_before_the_live_one(lab, pool, edited):
    without = edited(cm1={"pool_negotiator": False})
    # To cm1, which keeps its old list, this is the same as being taken out of the inventory.
    pool.converge("cm2", inventory=without)
    wait_until(lambda: lab["cm1"].ok("grep 'know this one' /var/log/condor/HADGuardStatus"), "cm1 to step down", 90)
    assert pool.only("negotiator", MANAGERS) == "cm2"
    pool.converge(inventory=without)
    assert pool.running("negotiator", MANAGERS) == ["cm2"] and not pool.running("had", MANAGERS)
    assert not lab["cm1"].ok("test -e /usr/local/libexec/larkpool/had_guard")
    user = new_user(lab, "cm1")

    assert "doesn't know this one yet" in pool.converge("cm1").output
    assert pool.running("negotiator", MANAGERS) == ["cm2"]
    pool.converge()
    assert factor(lab, "cm1", user) == "77.0"
    pool.only("negotiator", MANAGERS)
