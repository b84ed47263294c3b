"""The plan of collector trees and of failover, and the decisions that hosts make about them."""

import collections
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import (
    extra_collectors,
    guard_programs,
    had_guard,
    schedd_guard,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queue_log import queued, refuse_to_hide
from ansible_collections.larkpool.htcondor.plugins.modules.shared_spool import local_locks
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.collector_tree import WORKERS_WITHOUT_CHILD
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
PAIR = {"pool_failover_name": "Submit", "pool_failover_spool": "/shared/spool/", "pool_shared_homes": True}


def plan(workers=2, managers=2, common=None, **own):
    groups = {
        "central_managers": [f"cm{n + 1}" for n in range(managers)],
        "access_points": ["ap1", "ap2"],
        "execute_points": [f"ep{n + 1}" for n in range(workers)],
    }
    names = [name for group in groups.values() for name in group]
    return plan_inventory(groups, {n: {"pool_name": "example.org", **(common or {}), **own.get(n, {})} for n in names})


def knobs(planned, host):
    return Knobs("".join(planned.hosts[host]["files"].values()))


def children(planned):
    return {name: host["collectors"]["child"] for name, host in planned.hosts.items() if name.startswith("ep")}


def test_managers_fail_over_at_their_own_ports_and_one_may_only_collect():
    planned = plan(managers=3, cm1={"pool_negotiator": "no"}, cm3={"pool_port": "9700"})
    assert not planned.problems
    assert knobs(planned, "cm2")["HAD_LIST"] == knobs(planned, "cm3")["HAD_LIST"] == "cm2:9618, cm3:9700"
    assert knobs(planned, "cm1").daemons.isdisjoint({"HAD", "NEGOTIATOR"})
    alone = knobs(plan(cm1={"pool_negotiator": False}), "cm2").daemons
    assert "NEGOTIATOR" in alone and "HAD" not in alone


@pytest.mark.parametrize(
    ("arguments", "variable"),
    [
        ({"common": {"pool_negotiator": False}}, "pool_negotiator"),
        ({"managers": 6}, "pool_negotiator"),
        ({"common": {"pool_child_collectors": -1}}, "pool_child_collectors"),
        ({"ep1": {"pool_child_collectors": 2}}, "pool_child_collectors"),
        ({"cm1": {"pool_ccb_collectors": 2}}, "pool_ccb_collectors"),
        ({"ap1": {"pool_failover_spool": "/shared/spool"}}, "pool_failover_name"),
        ({"common": PAIR | {"pool_failover_name": 'a"b'}}, "pool_failover_name"),
        ({"common": PAIR | {"pool_failover_spool": "/home"}}, "pool_failover_spool"),
        ({"common": PAIR | {"pool_failover_spool": "/a/$(B)"}}, "pool_failover_spool"),
        ({"common": PAIR, "ap2": {"pool_failover_spool": "/other/spool"}}, "pool_failover_spool"),
        ({"common": PAIR | {"pool_failover_timeout": 5}}, "pool_failover_timeout"),
        ({"common": PAIR | {"pool_shared_homes": False}}, "pool_shared_homes"),
        ({"common": PAIR | {"pool_config": {"SPOOL": "/var/x"}}}, "pool_config"),
    ],
)
def test_what_the_plan_refuses(arguments, variable):
    assert {problem.variable for problem in plan(**arguments).errors} == {variable}


def test_managers_of_different_versions_are_warned_of():
    planned = plan(cm1={"pool_version": "24.0"}, cm2={"pool_version": "25.0.3"})
    assert not planned.errors and "24.0, 25.0" in str(planned.warnings[0])


def test_a_set_is_one_however_it_is_typed():
    planned = plan(common=PAIR, ap2={"pool_failover_name": "submit", "pool_failover_spool": "/shared//spool"})
    assert not planned.problems
    assert {knobs(planned, host)["SCHEDD_NAME"] for host in ("ap1", "ap2")} == {"submit@example.org"}
    assert "pool_failover" not in planned.hosts["ep1"]


def test_the_tree_is_sized_by_its_workers_and_evenly_used():
    assert plan(WORKERS_WITHOUT_CHILD).hosts["cm1"]["collectors"]["children"] == []
    load = collections.Counter(children(plan(WORKERS_WITHOUT_CHILD + 1)).values())
    assert len(load) == 5 and max(load.values()) < 1.4 * min(load.values())


@seeded
@given(st.integers(1, 30), st.integers(1, 12))
def test_more_hosts_move_none_and_a_new_child_moves_only_those_that_it_takes(workers, count):
    before = children(plan(workers, common={"pool_child_collectors": count}))
    assert before.items() <= children(plan(workers + 5, common={"pool_child_collectors": count})).items()
    after = children(plan(workers, common={"pool_child_collectors": count + 1}))
    assert all(child in (before[name], f"collector{count + 1}") for name, child in after.items())


def test_a_collector_is_given_up_only_when_every_host_is_known_to_have_left():
    ads = [{"LarkpoolHost": "ep1", "LarkpoolCollectors": "cm:9618?sock=collector10 cm:9618?sock=ccb1"}]
    assert extra_collectors.still_used(["collector1", "ccb1"], ads, ["ep1"]) == ["ccb1"]
    for hosts in (["ep1", "down"], []):
        assert extra_collectors.still_used(["collector1"], ads, hosts) == ["collector1"]


def test_a_worker_goes_round_only_the_new_collectors_that_are_silent():
    after = Knobs("STARTD.COLLECTOR_HOST = a:1?sock=collector2, b:1?sock=collector2\nCCB_ADDRESS = b:1?sock=ccb1\n")
    missing = extra_collectors.absent(Knobs("CCB_ADDRESS = b:1?sock=ccb1\n"), after, False, lambda at: at[0] == "a")
    assert extra_collectors.detour_text(after, missing) == "STARTD.COLLECTOR_HOST = a:1?sock=collector2, b:1\n"


@seeded
@given(st.integers(0, 4), st.dictionaries(st.text("ab", min_size=1), st.integers(0, 4)))
def test_an_accountant_is_replaced_only_by_the_newest(own, others):
    def accountant(time):
        user = b'103 Customer.x Note "103 Accountant. LastUpdateTime 9"\n'
        return user + b"".join(b"103 Accountant. LastUpdateTime %d\n" % (each + 1) for each in range(time))

    source = had_guard.newer(accountant(own), {peer: accountant(time) for peer, time in others.items()})
    assert (own if source is None else others[source]) == max([own, *others.values()])
    assert source is None or others[source] > own


def job(key):
    return f'101 {key} Job Machine\n103 {key} GlobalJobId "ap#{key}#1"\n'


@seeded
@given(st.lists(st.tuples(st.sampled_from(["1.0", "1.1", "10.0"]), st.booleans())))
def test_a_queue_file_is_replayed(events):
    text = "107 1 CreationTimestamp 1\n105\n101 0.0 Job Machine\n101 01.-1 Job Machine\n106\n"
    text += "".join(job(key) if submitted else f"102 {key}\n" for key, submitted in events)
    assert len(queued(text.encode().splitlines(keepends=True))) == sum(dict(events).values())


def test_a_queue_moves_only_as_a_copy_made_at_rest(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    before = Knobs(f"DAEMON_LIST = SCHEDD\nJOB_QUEUE_LOG = {old}\n")
    old.write_text(job("1.0"))
    for content, running in (("", False), (job("2.0"), False), (job("1.0"), True)):
        new.write_text(content)
        with pytest.raises(CondorError, match="hide 1 job"):
            refuse_to_hide(before, str(new), running)
    refuse_to_hide(before, str(new), False)


def test_mounts_whose_locks_stay_on_one_host():
    mounts = "/dev/a / ext4 rw 0 0\ns:/x /nfs nfs rw,nolock 0 0\ns:/y /nfs/good nfs4 rw,local_lock=none 0 0\n"
    assert local_locks(mounts, Path("/nfs/spool")) == {"nolock"}
    assert not local_locks(mounts, Path("/nfs/good/spool")) and not local_locks(mounts, Path("/nfs2/spool"))


@pytest.mark.parametrize("guard", [had_guard, schedd_guard])
def test_a_guard_carries_all_that_it_imports(tmp_path, guard):
    (tmp_path / "guard").write_bytes(guard_programs.program(guard))
    probe = f"import sys; sys.path.insert(0, sys.argv[1]); import {guard.__name__} as guard; print(guard.__file__)"
    command = [sys.executable, "-I", "-S", "-c", probe, tmp_path / "guard"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.startswith(str(tmp_path))
