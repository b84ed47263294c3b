import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import wan_queues
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

OVS = {"sdn_switch_wan_port": "eth2", "sdn_switch_site_ports": "eth1", "sdn_switch_wan_rate": 100}
HARDWARE = {"sdn_switch_type": "hardware", "sdn_switch_wan_port": 7, "sdn_switch_table_size": 9000}
HARDWARE |= {"sdn_switch_queues": {"cms": 3}}
ROUTED = {"job_network_mode": "routed", "job_network_subnets": "10.8.1.0/24"}
DHCP = {"job_network_mode": "bridged", "job_network_addresses": "dhcp"}


def plan(switch=OVS, node=(), controllers=("cm",), **shared):
    hosts = {"cm": {"ansible_host": "10.0.0.1"}, "ep": dict(node), "core": switch}
    common = {"pool_name": "site", "job_network_enabled": True, "pool_projects": [{"name": "cms"}], **shared}
    groups = {"central_managers": ["cm"], "execute_points": ["ep"], "sdn_switches": ["core"]}
    return plan_inventory(groups | {"sdn_controllers": controllers}, {n: common | own for n, own in hosts.items()})


def queues(site):
    assert not site.errors
    return {each["name"]: wan_queues.Queue(**each) for each in site.hosts["core"]["sdn_switch"]["settings"]["queues"]}


def test_projects_without_a_rate_divide_the_rest_by_weight():
    found = queues(plan(pool_projects=[{"name": "a", "wan_rate": "35Mbit"}, {"name": "b", "share": 3}, {"name": "c"}]))
    assert {name: round(queue.rate / 1e6) for name, queue in found.items()} == {
        "unclassified": 4,
        "control": 1,
        "a": 35,
        "b": 45,
        "c": 15,
    }
    assert {queue.max_rate for queue in found.values()} == {100_000_000}


rates = st.none() | st.integers(0, 120)
projects = st.lists(st.fixed_dictionaries({"wan_rate": rates, "wan_max_rate": rates, "share": st.integers(0, 9)}))


@settings(derandomize=True, deadline=None)
@given(projects, st.sampled_from(["kernel", "userspace"]))
def test_a_plan_that_passes_fits_the_link_and_starves_nobody(given, datapath):
    named = [{"name": f"p{number}", **each} for number, each in enumerate(given)]
    site = plan(pool_projects=named, sdn_switch_datapath=datapath)
    if site.errors:
        assert {problem.variable for problem in site.errors} == {"WAN shares"}
        return
    found = queues(site).values()
    assert sum(queue.rate for queue in found) <= 100_000_000
    assert all(wan_queues.MIN_RATE <= queue.rate <= queue.max_rate <= 100_000_000 for queue in found)
    assert len({queue.number for queue in found}) == len(given) + 2


def test_a_new_project_moves_no_queue():
    before = queues(plan(pool_projects=[{"name": "cms"}, {"name": "lhcb"}]))
    after = queues(plan(pool_projects=[{"name": "atlas"}, {"name": "lhcb"}, {"name": "cms"}]))
    assert all(after[name].number == queue.number for name, queue in before.items())


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        (
            {"pool_projects": [{"name": "cms", "wan_rate": 96}]},
            "add up to 101 Mbit/s (cms 96, unclassified 4, control 1)",
        ),
        ({"pool_projects": [{"name": "cms", "wan_rate": 9, "wan_max_rate": 8}]}, "and its maximum is 8"),
        ({"pool_projects": [{"name": "cms", "wan_rate": "8MB"}]}, "pool_projects[0].wan_rate: '8MB' reads as bytes"),
        ({"pool_projects": [{"name": "Control"}]}, "can't name a WAN queue"),
        ({"sdn_switch_named_queues": [{"name": "CMS"}]}, "can't name a WAN queue"),
        ({"sdn_switch_unclassified_rate": 0}, "unclassified has a rate below"),
        ({"switch": OVS | {"sdn_switch_wan_rate": None}}, "sdn_switch_wan_rate: is required"),
        ({"switch": OVS | {"sdn_switch_site_ports": "eth2"}}, "is listed twice"),
        ({"switch": OVS | {"sdn_switch_queues": {"cms": 1}}}, "is for a hardware switch"),
        ({"controllers": ()}, "group sdn_controllers: has no host"),
        ({"switch": HARDWARE}, "can't match those. Use routed or bridged"),
        ({"switch": HARDWARE | {"sdn_switch_queues": {"cmss": 1}}, "node": ROUTED}, "Did you mean cms?"),
        (
            {"switch": HARDWARE | {"sdn_switch_table_size": 1}, "node": ROUTED},
            "flows are needed before the first job's",
        ),
        ({"switch": HARDWARE | {"sdn_switch_wan_port": "eth2"}, "node": ROUTED}, "is not an OpenFlow port's number"),
        ({"node": DHCP}, "job_network_dhcp_pools: is required"),
        ({"job_network_policy": [{"action": "block"}]}, "say whom the rule binds"),
        ({"job_network_policy": [{"action": "block", "user": "ann"}]}, "Did you mean users?"),
        ({"job_network_policy": [{"action": "block", "projects": "atlas"}]}, "'atlas' is not in pool_projects"),
        ({"job_network_policy": [{"action": "keep_inside", "users": "ann"}]}, "job_network_site_networks: is required"),
        ({"job_network_policy": [{"action": "block", "users": "ann", "allow": [{"ports": "9-1"}]}]}, "is not a port"),
        ({"job_network_policy": [{"action": "isolate", "everyone": "yes"}], "job_network_enabled": False}, "escape"),
        ({"job_network_site_networks": "10.0.0.1/8"}, "has host bits set"),
        ({"sdn_controller_ca_key": "secret"}, "sdn_controller_ca_key: is not a private key"),
    ],
)
def test_errors_name_the_cause(site, cause):
    assert cause in "\n".join(map(str, plan(**site).errors))


def test_a_hardware_table_that_may_fill_is_a_warning():
    assert not plan(HARDWARE, ROUTED).problems
    (warning,) = plan(HARDWARE | {"sdn_switch_table_size": "100"}, ROUTED).warnings
    assert "up to 258 flows" in warning.message


def test_a_rule_as_typed_equals_the_clean_one():
    def rules(rule):
        return plan(job_network_policy=[rule]).hosts["ep"]["network_policy"]["settings"]["rules"]

    typed = {
        "action": "BLOCK",
        "users": "bob, ann@SITE",
        "projects": "CMS",
        "allow": [{"ports": "443,80", "protocol": "TCP"}],
    }
    clean = {
        "action": "block",
        "users": ["ann", "bob"],
        "projects": ["cms"],
        "allow": [{"ports": [80, 443], "protocol": "tcp"}],
    }
    assert rules(typed) == rules(clean) != []


def test_an_operators_change_can_always_be_undone():
    planned = list(queues(plan()).values())
    changes = wan_queues.change(planned, 100_000_000, {}, "CMS", None, 5_000_000, undo=False)
    assert changes == {"cms": {"rate": 5_000_000, "max_rate": 5_000_000}}
    assert wan_queues.change(planned, 100_000_000, changes, "cms", None, None, undo=True) == {}
    assert wan_queues.change(planned[:2], 100_000_000, changes, "cms", None, None, undo=True) == {}
