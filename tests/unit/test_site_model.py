"""The site model: options as people type them, the plan of each host, and its errors."""

import pytest
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import all_options, coerce
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import GUARDS_FILE, plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

GROUPS = {"central_managers": ["cm"], "access_points": ["ap"], "execute_points": ["ep1", "ep2"]}
POOL = "10-larkpool-pool.conf"
KEY = "k" * 40

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    max_leaves=5,
)


def plan(groups=GROUPS, hosts=None, **everywhere):
    names = {name for members in groups.values() for name in members}
    return plan_inventory(groups, {n: {"pool_name": "lab", **everywhere, **(hosts or {}).get(n, {})} for n in names})


def only_error(planned):
    (error,) = planned.errors
    return error


@pytest.mark.parametrize(
    ("spec", "typed", "meant"),
    [
        ({"type": "bool"}, " Yes ", True),
        ({"type": "bool"}, "FALSE", False),
        ({"type": "int"}, "10", 10),
        ({"type": "int"}, 10.0, 10),
        ({"type": "int", "default": 3}, "", 3),
        ({"type": "str"}, 2024, "2024"),
        ({"choices": ["nat", "off"]}, "NAT", "nat"),
        ({"choices": ["nat", "off"]}, False, "off"),
        ({"type": "list", "elements": "int"}, "1, 2 3", [1, 2, 3]),
        ({"type": "list", "elements": "str"}, "['a', b]", ["a", "b"]),
        ({"type": "dict"}, '{"A": true}', {"A": True}),
    ],
)
def test_values_as_people_type_them(spec, typed, meant):
    problems = []
    assert coerce(typed, spec, "x", problems) == meant
    assert not problems


@pytest.mark.parametrize(("kind", "typed"), [("int", 1.5), ("int", True), ("bool", "maybe"), ("str", False)])
def test_an_ambiguous_value_is_a_problem(kind, typed):
    problems = []
    assert coerce(typed, {"type": kind}, "x", problems) is None
    assert repr(typed) in problems[0].message


@seeded
@given(st.sampled_from(sorted(all_options())), anything)
def test_any_value_of_any_option_gives_a_plan_or_an_error(option, value):
    planned = plan(**{option: value})
    assert planned.errors or all(POOL in host["files"] for host in planned.hosts.values())


@pytest.mark.parametrize("typed", ["pool_gpu", "POOL_GPUS", "pol_gpus", "pool-gpus"])
def test_a_misspelt_variable_is_one_error_for_all_hosts(typed):
    error = only_error(plan(**{typed: True}))
    assert (error.remedy, error.hosts) == ("Did you mean pool_gpus?", ("cm", "ap", "ep1", "ep2"))


def test_other_roles_variables_and_the_sites_own_groups_are_legal():
    assert not plan({**GROUPS, "execute_points_old": ["x"], "execute_point1": ["ep1"]}, spool_name="x").errors


@pytest.mark.parametrize("typed", ["execute_point", "Execute-Points", "executepoints"])
def test_a_misspelt_group(typed):
    assert only_error(plan({**GROUPS, typed: ["ep3"]})).remedy == "Did you mean execute_points?"


def test_every_error_is_reported_at_once():
    hosts = {"ap": {"pool_name": "other"}, "ep1": {"pool_address": "10.0.0.1/24"}, "ep2": {"pool_version": 25.10}}
    found = {(error.variable, error.hosts) for error in plan(hosts=hosts).errors}
    assert found == {("pool_name", ("ap",)), ("pool_address", ("ep1",)), ("pool_version", ("ep2",))}


@seeded
@given(st.lists(st.sets(st.sampled_from(sorted(GROUPS)), min_size=1), min_size=1, max_size=4))
def test_any_mix_of_roles(mixes):
    mixes[0].add("central_managers")
    planned = plan({group: [f"h{n}" for n, mix in enumerate(mixes) if group in mix] for group in GROUPS})
    assert not planned.errors
    negotiating = [host for host in planned.hosts.values() if "NEGOTIATOR" in host["pool"]["daemons"]]
    assert len(negotiating) == 1 or all(host["manager_failover"]["enabled"] for host in negotiating)
    assert negotiating
    for n, mix in enumerate(mixes):
        host, manager = planned.hosts[f"h{n}"], "central_managers" in mix
        assert ("STARTD" in host["pool"]["daemons"]) == ("execute_points" in mix)
        assert ("POOL" in host["security"]["keys"]) == manager
        assert manager or ("SCHEDD" in host["security"]["claims"]["scope"]) == ("access_points" in mix)


def test_other_execute_points_change_nothing_for_a_host():
    more = plan({**GROUPS, "execute_points": ["ep0", "ep1", "ep9"]})
    assert all(plan().hosts[name] == more.hosts[name] for name in ("ap", "ep1"))
    assert plan().hosts["cm"]["files"] == more.hosts["cm"]["files"]


@pytest.mark.parametrize(
    ("variables", "line"),
    [
        ({"ansible_host": "192.0.2.1"}, "CONDOR_HOST = 192.0.2.1"),
        ({"ansible_host": "2001:DB8::1"}, "CONDOR_HOST = [2001:db8::1]"),
        ({"ansible_host": "127.0.0.1"}, "CONDOR_HOST = cm"),
        ({"ansible_host": "cm.example.org"}, "NETWORK_INTERFACE = $(LARKPOOL_ADDRESS)"),
        ({"ansible_host": "10.0.0.1", "pool_address": "192.0.2.1, fd00::1"}, "NETWORK_INTERFACE = 192.0.2.1, fd00::1"),
    ],
)
def test_addresses(variables, line):
    assert line in plan(hosts={"cm": variables}).hosts["cm"]["files"]["11-larkpool-reachability.conf"].splitlines()


def test_pool_config_cannot_drop_a_guard():
    files = plan(pool_config={"COLLECTOR_REQUIREMENTS": True}).hosts["cm"]["files"]
    assert max(files) == GUARDS_FILE
    assert "COLLECTOR_REQUIREMENTS = ($(COLLECTOR_REQUIREMENTS)) && (" in files[GUARDS_FILE]
    for knob in ("sec_default_authentication", "SCHEDD.TRUST_DOMAIN", "MASTER.DAEMON_LIST"):
        assert knob in only_error(plan(pool_config={knob: "OPTIONAL"})).message


def test_a_starter_may_transfer_files_from_its_jobs_address():
    assert "ALLOW_WRITE = $(ALLOW_WRITE) execute-side@matchsession" in plan().hosts["ap"]["files"][GUARDS_FILE]


def test_keys_are_checked_and_never_shown():
    assert KEY not in repr(plan(pool_signing_key=KEY, pool_user_signing_key=KEY.upper()))
    for variables in ({"pool_signing_key": "hunter2"}, {"pool_signing_key": ["hunter2"]}):
        assert "hunter2" not in str(only_error(plan(**variables)))
    assert only_error(plan(pool_signing_key=KEY, pool_user_signing_key=KEY)).hosts == ("ap",)
