"""The plan for projects, limits and pool_config. What HTCondor does with it is tested in the default scenario."""

import re

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

GROUPS = {"central_managers": ["cm"], "access_points": ["ap"], "execute_points": ["ep"]}


def plan(on_ep=None, **variables):
    hosts = {name: {"pool_name": "example.org", **variables} for (name,) in GROUPS.values()}
    hosts["ep"] |= on_ep or {}
    return plan_inventory(GROUPS, hosts)


def config(host, **variables):
    planned = plan(**variables)
    assert planned.errors == []
    return "".join(planned.hosts[host]["files"].values())


def test_by_default_nothing_limits_refuses_or_regroups_a_job():
    everything = config("cm") + config("ap") + config("ep")
    assert not re.search("LarkpoolMax|AccountingGroup|GROUP_NAMES|JOB_DEFAULT_REQUEST|AllowedJobDuration", everything)
    assert 'SET LarkpoolProject ""' in everything


def test_members_as_people_type_them():
    projects = [{"name": "a", "members": "alice, Bob@Other.ORG alice@EXAMPLE.org"}, {"name": "b", "members": ["alice"]}]
    assert re.findall(r"^ +(\* .*)", config("ap", pool_projects=projects), re.M) == [
        "* alice@example.org a,b",
        "* Bob@other.org a",
    ]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 1000), min_size=1, max_size=20), st.integers(0, 99))
def test_quotas_follow_the_shares_and_leave_the_reserve(shares, reserve):
    projects = [{"name": f"p{n}", "share": share} for n, share in enumerate(shares)] + [{"name": "fixed", "cpus": 10}]
    text = config("cm", pool_projects=projects, pool_no_project_percent=reserve)
    quotas = [float(quota) for quota in re.findall(r"GROUP_QUOTA_DYNAMIC_p\d+ = (.*)", text)]
    assert quotas == pytest.approx([share / sum(shares) * (1 - reserve / 100) for share in shares])
    assert "GROUP_QUOTA_fixed = 10\n" in text


def test_defaults_are_in_htcondors_units():
    text = config("ap", pool_default_memory="1.5 GB", pool_default_disk="2g", pool_default_cpus="2")
    found = dict(re.findall(r"JOB_DEFAULT_REQUEST(\w+) = (.*)", text))
    assert found == {"CPUS": "2", "MEMORY": "1536", "DISK": "2097152"}


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"pool_projects": [{"name": "my-project"}]}, "pool_projects[0].name"),
        ({"pool_projects": [{"name": "dynamic_a"}]}, "means something else"),
        ({"pool_projects": [{"name": "a"}, {"name": "A"}]}, "also entry 0"),
        ({"pool_projects": [{"name": "a", "member": ["x"]}]}, "Did you mean members?"),
        ({"pool_projects": [{"name": "a", "members": ["/.*/"]}]}, "not a user's name"),
        ({"pool_projects": [{"name": "a", "members": ["$(X)"]}]}, "not a user's name"),
        ({"pool_projects": [{"name": "a", "share": -1}]}, "out of range"),
        ({"pool_projects": [{"name": "a"}], "pool_no_project_percent": 100}, "out of range"),
        ({"pool_projects": [{"name": "a"}], "pool_config": {"group_quota_dynamic_A": 1}}, "would undo"),
        ({"pool_default_memory": 4}, "only 4 MB"),
        ({"pool_max_disk": 100}, "no unit"),
        ({"pool_max_walltime": 48}, "no unit"),
        ({"pool_max_walltime": "0s"}, "too small"),
        ({"pool_max_cpus": 0}, "too small"),
        ({"pool_default_memory": "8GB", "pool_max_memory": "4GB"}, "is above pool_max_memory"),
        ({"on_ep": {"pool_max_cpus": 4}}, "differs"),
        ({"on_ep": {"pool_config": {"STRAT": True}}}, "ep: pool_config.STRAT"),
    ],
)
def test_mistakes_are_named(variables, words):
    assert words in " ".join(map(str, plan(**variables).errors))


@pytest.mark.parametrize(
    ("user", "accounts"),
    [
        ("alice@example.org", ["a.alice", "b.alice"]),
        ("alice@other.org", ["b.alice_at_other_org"]),
        ("john.doe@example.org", ["no_project.john.doe"]),
        ("a.alice@example.org", ["no_project.a.alice"]),
    ],
)
def test_no_user_is_charged_under_anothers_name(user, accounts):
    user_map = accounting.write_map({"alice@example.org": ["a", "b"], "alice@other.org": ["b"]})
    assert accounting.submitters(user, "example.org", user_map) == [f"{name}@example.org" for name in accounts]
