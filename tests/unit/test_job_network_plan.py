import itertools

import pytest
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st


def plan(*workers, **shared):
    names = [f"ep{number}" for number in range(len(workers))]
    hosts = {"cm": {"ansible_host": "10.0.0.1"}, **dict(zip(names, workers, strict=True))}
    common = {"pool_name": "site", "job_network_enabled": True, **shared}
    groups = {"central_managers": ["cm"], "access_points": ["cm"], "execute_points": names}
    return plan_inventory(groups, {name: common | own for name, own in hosts.items()})


def errors(*workers, **shared):
    return "\n".join(map(str, plan(*workers, **shared).errors))


def config(site, host):
    return "".join(site.hosts[host]["files"].values())


def test_the_largest_node_sets_the_maximum_request():
    site = plan({"job_network_bandwidth": "400Gbit"}, {"job_network_bandwidth": "900"})
    assert "MACHINE_RESOURCE_Bandwidth = 400000\n" in config(site, "ep0")
    assert "maximum of 400000 Mbit/s" in config(site, "cm")
    assert "maximum of 900 Mbit/s" in config(plan({"job_network_bandwidth": 900}), "cm")


def test_a_site_that_does_not_opt_in_has_no_trace_of_it():
    site = plan({}, job_network_enabled="no")
    assert "Bandwidth" not in config(site, "cm") + config(site, "ep0")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"bandwidth": "100MB/s"}, "reads as bytes"),
        ({"bandwidth": 10.5}, "whole number of Mbit/s"),
        ({"mode": "routed"}, "job_network_subnets: is required in mode routed"),
        ({"mode": "bridged"}, "job_network_addresses: is required"),
        ({"addresses": "dhcp"}, "no meaning in mode nat"),
        ({"subnets": "10.8.0.1/24"}, "host bits set"),
        ({"subnets": "10.8.0.0/31"}, "at least 8"),
        ({"subnets": "127.1.0.0/16"}, "can't be a job's address"),
        ({"subnets": "10.0.0.0/16"}, "overlaps cm (10.0.0.1)"),
        ({"mode": "bridged", "addresses": ["DHCP", "10.0.0.8/29"]}, "two entries of one IP version"),
        ({"mode": "bridged", "addresses": "10.0.0.9-10.0.0.5"}, "ends before it starts"),
        ({"loopback_ports": [70000]}, "list of ports"),
    ],
)
def test_bad_input_names_its_cause(variables, cause):
    assert cause in errors({f"job_network_{name}": value for name, value in variables.items()})


def test_pool_config_cannot_take_the_shim_away():
    assert "starter would undo" in errors({"pool_config": {"starter": "/usr/sbin/condor_starter"}})


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 100), st.integers(0, 20)), min_size=1, max_size=5))
def test_ranges_are_refused_exactly_when_they_overlap(spans):
    taken = [set(range(first, first + length + 1)) for first, length in spans] + [{1}]
    workers = [{"job_network_addresses": f"10.0.0.{first}-10.0.0.{first + length}"} for first, length in spans]
    overlap = any(one & other for one, other in itertools.combinations(taken, 2))
    assert ("overlaps" in errors(*workers, job_network_mode="bridged")) == overlap


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [
        ({"slot_type_1_start": "TARGET.RequestCpus >= 8"}, "takes the place of START"),
        ({"use role": "get_htcondor_execute(cm9)"}, "trust domain"),
        ({"NUM_SLOTS": 4}, "NUM_SLOTS_TYPE_1"),
    ],
)
def test_pool_config_cannot_get_round_the_guards(knobs, cause):
    assert cause in errors({"pool_config": knobs})
