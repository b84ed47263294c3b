"""From where hosts are to their knobs, and the pairs that can't talk."""

import collections

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import ALL, Ports, parse_ports
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool import drawing

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
FARM = {"name": "farm", "networks": ["10.1.0.0/16"], "nat": True}
OFFICE = {"name": "office", "networks": ["10.2.0.0/16"], "nat": True}
GROUPS = {"cm": "central_managers", "ap": "access_points", "ep": "execute_points"}


def plan(zones=(), everywhere=None, **hosts):
    """A host's name tells its role, and a text stands for its address."""
    hosts = {"cm": "192.0.2.1", "ap": "192.0.2.2", "ep": "192.0.2.3", **hosts}
    common = {"pool_name": "lab", "pool_zones": zones, **(everywhere or {})}
    variables = {n: common | (v if isinstance(v, dict) else {"pool_address": v}) for n, v in hosts.items()}
    return plan_inventory({group: [n for n in hosts if n[:2] == key] for key, group in GROUPS.items()}, variables)


def knobs(planned, host):
    assert not planned.errors
    return Knobs("".join(planned.hosts[host]["files"].values()))


def error(planned):
    (found,) = planned.errors
    return str(found)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (9618, "9618"),
        ("9618/tcp, 9700 - 9800", "9618, 9700-9800"),
        (["9700:9800", 9801, "22"], "22, 9700-9801"),
        ("ALL", "1-65535"),
        (False, "none"),
        ([], "none"),
    ],
)
def test_ports_as_typed(typed, meant):
    assert str(parse_ports(typed)) == meant


@pytest.mark.parametrize("typed", ["9800-9700", 0, 65536, "ssh", "53/udp", "1-2-3", 9618.5, {"a": 1}])
def test_what_is_no_port(typed):
    with pytest.raises(ValueError, match="write ports and ranges"):
        parse_ports(typed)


spans = st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), max_size=4)


@seeded
@given(spans, spans)
def test_ports_are_sets(one, other):
    def members(found):
        return {port for low, high in found for port in range(low, high + 1)}

    a, b = Ports.of(one), Ports.of(other)
    assert members((a & b).spans) == members(one) & members(other)
    assert a.covers(b) == (members(one) >= members(other))
    assert parse_ports(str(a)) == a
    assert ALL.covers(a)


def test_workers_behind_nat_get_a_broker_and_talk_directly_to_neighbours():
    planned = plan([FARM], ep="10.1.0.5")
    assert knobs(planned, "ep")["CCB_ADDRESS"] == "192.0.2.1:9618"
    assert knobs(planned, "ep")["PRIVATE_NETWORK_NAME"] == "farm.lab"
    assert "CCB_ADDRESS" not in knobs(planned, "ap")


def test_a_pool_wholly_behind_one_nat_needs_no_broker():
    assert not paths.registered(plan([FARM], cm="10.1.0.1", ap="10.1.0.2", ep="10.1.0.3").site)


def test_hosts_with_a_leg_in_the_workers_network_use_it():
    closed = FARM | {"outbound_ports": "none"}
    planned = plan([closed], cm="10.1.0.1, 192.0.2.1", ap="192.0.2.2, 10.1.0.2", ep={"pool_zone": "FARM"})
    assert knobs(planned, "ep")["COLLECTOR_HOST"] == "10.1.0.1:9618"
    assert "CCB_ADDRESS" not in knobs(planned, "ep")
    manager = knobs(planned, "cm")
    assert (manager["NETWORK_INTERFACE"], manager["PRIVATE_NETWORK_INTERFACE"]) == ("192.0.2.1", "10.1.0.1")


def test_brokers_are_spread_and_a_new_one_moves_no_host_between_the_others():
    def brokers(managers):
        workers = {f"ep{n}": f"10.1.{n // 200}.{n % 200 + 1}" for n in range(600)}
        site = plan([FARM], **workers, **{f"cm{n}": f"192.0.2.{10 + n}" for n in range(managers - 1)}).site
        return {name: {each.name for each in paths.brokers_of(site.hosts[name], site)} for name in workers}

    three, four = brokers(3), brokers(4)
    load = collections.Counter(name for chosen in three.values() for name in chosen)
    assert all(len(chosen) == 2 for chosen in three.values())
    assert max(load.values()) < 1.2 * min(load.values())
    assert all(four[name] - three[name] <= {"cm2"} for name in three)


def test_a_port_is_taken_from_what_the_firewall_lets_in():
    dmz = {"name": "dmz", "networks": "192.0.2.0/30", "inbound_ports": "22, 20000-20100"}
    planned = plan([dmz], ep="198.51.100.1")
    assert knobs(planned, "ep")["COLLECTOR_HOST"] == "192.0.2.1:20000"
    assert (knobs(planned, "ap")["IN_LOWPORT"], knobs(planned, "ap")["IN_HIGHPORT"]) == ("20001", "20100")


def test_forwarding_mends_two_nats():
    said = error(plan([FARM, OFFICE], ap="10.2.0.2", ep="10.1.0.3"))
    assert said.startswith("ap: pool_zones: the schedd can't reach the startd on ep: both ends are behind NAT")
    assert "pool_forwarded_address" in said
    forwarded = {"pool_address": "10.2.0.2", "pool_forwarded_address": "203.0.113.2"}
    mended = knobs(plan([FARM, OFFICE], ap=forwarded, ep="10.1.0.3"), "ap")
    assert (mended["TCP_FORWARDING_HOST"], mended["PRIVATE_NETWORK_INTERFACE"]) == ("203.0.113.2", "10.2.0.2")


FORWARDED = {"pool_address": "10.2.0.1", "pool_forwarded_address": "203.0.113.1"}


@pytest.mark.parametrize(
    ("zones", "hosts", "said"),
    [
        (
            [],
            {"ap": "192.0.2.2, fd00::2", "ep": "fd00::3"},
            "ep: pool_address: the master can't reach the collector on cm: one has only IPv6",
        ),
        ([OFFICE], {"cm": "10.2.0.1", "ap": "10.2.0.2, 192.0.2.2"}, "behind the NAT of office. Forward port 9618"),
        ([FARM | {"outbound_ports": 443}], {"cm": "192.0.2.1, 10.1.0.1", "ep": "10.1.0.3"}, "let port 9618 out"),
        ([FARM, OFFICE], {"cm": FORWARDED, "ep": "10.1.0.3"}, "hairpin: true"),
        ([], {"cm": {}, "ep": {"pool_address": "192.0.2.3", "pool_dns": False}}, "cm is known by name only"),
        ([FARM], {"ep": {"pool_zone": "fram"}}, "Did you mean farm?"),
        ([FARM], {"ep": {"pool_zone": "farm", "pool_address": "10.2.0.1"}}, "whose networks don't hold"),
        ([FARM, FARM | {"name": "twin"}], {"ep": "10.1.0.3"}, "in both farm and twin"),
        ([FARM | {"inside": "office"}, OFFICE | {"inside": "farm"}], {}, "a zone is inside itself"),
        ([FARM | {"networks": "10.1.0.1/16"}], {}, "has host bits set"),
        ([], {"ap": {"pool_forwarded_address": "203.0.113.1"}}, "behind no NAT"),
        ([OFFICE], {"ap": FORWARDED, "ap2": FORWARDED | {"pool_address": "10.2.0.2"}}, "at that address is also ap's"),
        ([OFFICE], {"ap": FORWARDED | {"pool_forwarded_address": "192.0.2.1"}}, "at that address is also cm's"),
        ([OFFICE], {"ap": FORWARDED | {"pool_forwarded_address": "10.2.0.254"}}, "is itself behind the host's NAT"),
        ([FARM], {"ep": "10.1.0.3, 2001:db8::3"}, "give the zone both networks"),
        ([], {"cm": "127.0.0.1"}, "is a loopback address"),
        ([], {"ep": "fe80::3"}, "that other hosts can use"),
        ([], {"ap": {"pool_config": {"shared_port_port": 9000}}}, "Set pool_port"),
        ([], {"ap": {"pool_shared_port": False, "pool_port_range": "9700-9800"}}, "pool_max_running_jobs to 19"),
        ([], {"ep": {"pool_config": {"NUM_CPUS": 64, "LOWPORT": 9000, "HIGHPORT": 9009}}}, "64 running job(s) need"),
        ([], {"ap": {"pool_max_running_jobs": 9000, "pool_max_open_files": 8192}}, "need 11,570 file descriptors"),
        ([], {"ep": {"pool_shared_port": False, "job_network_enabled": True}}, "only through the shared port"),
    ],
)
def test_an_error_names_the_cause(zones, hosts, said):
    assert said in error(plan(zones, **hosts))


def test_the_order_of_a_hosts_addresses_means_nothing():
    zones = [FARM, {"name": "campus", "networks": ["192.0.2.0/24"], "inbound_ports": 9618}]
    one, other = (plan(zones, ap=addresses) for addresses in ("10.1.0.2, 192.0.2.2", "192.0.2.2, 10.1.0.2"))
    assert knobs(one, "ap") == knobs(other, "ap")
    assert knobs(one, "ap")["NETWORK_INTERFACE"] == "192.0.2.2"


def test_a_cloud_worker_is_not_pinned_to_its_floating_address():
    cloud = {"name": "cloud", "nat": True}
    floating = {"pool_zone": "cloud", "ansible_host": "203.0.113.9"}
    planned = plan([cloud, FARM], ep=floating, ep2={"pool_zone": "cloud", "pool_address": "10.1.0.9"})
    assert knobs(planned, "ep")["NETWORK_INTERFACE"] == "$(LARKPOOL_ADDRESS)"
    assert knobs(planned, "ep2")["PRIVATE_NETWORK_NAME"] == "cloud.lab"


def test_an_inner_nat_forwards_for_the_zone_around_it():
    zones = [FARM, {"name": "room", "inside": "farm", "networks": ["192.168.0.0/24"], "nat": True}]
    hosts = {"cm": "10.1.0.1", "ap": {"pool_address": "192.168.0.2", "pool_forwarded_address": "10.1.0.7"}}
    planned = plan(zones, **hosts, ep="10.1.0.3")
    assert not planned.errors
    assert not paths.registered(planned.site)


def test_a_hosts_firewall_must_admit_the_address_that_a_caller_really_has():
    firewall = {"host_firewall_enabled": True, "host_firewall_sources": ["192.0.2.0/24"]}
    planned = plan([FARM], firewall, cm="192.0.2.1, 10.1.0.1", ap="192.0.2.2, 10.1.0.2", ep="10.1.0.3")
    left_out = {each.hosts: each.message for each in planned.errors}
    assert "cm (10.1.0.1), ap (10.1.0.2)" in left_out[("ep",)]
    assert "ep (10.1.0.3)" in left_out[("ap",)]
    assert not plan([FARM], firewall, ep="10.1.0.3").errors


def test_htcondor_calls_a_public_address_whatever_it_prefers():
    walled = {"name": "site", "networks": ["2001:db8::/64", "10.0.0.0/24"], "inbound_ports": 9618}
    planned = plan([walled], cm="10.0.0.1, 2001:db8::1", ap="10.0.0.2, 2001:db8::2", ep="10.0.0.3, 2001:db8::3")
    assert "ap -> ep  direct, IPv6" in drawing.as_text(planned.site)


def test_descriptors_follow_the_load():
    workers = {f"ep{n}": {"pool_zone": "farm"} for n in range(3000)}
    flat = {"pool_child_collectors": 0, "pool_ccb_collectors": 0, "pool_max_running_jobs": 24000}
    planned = plan([FARM], flat, **workers)
    assert knobs(planned, "cm")["COLLECTOR_MAX_FILE_DESCRIPTORS"] == "16384"
    assert knobs(planned, "ap")["SCHEDD_MAX_FILE_DESCRIPTORS"] == "32768"
    assert len(paths.network(planned.site).crowds) == 4


def test_a_drawing_shows_the_path_that_is_missing():
    site = plan([FARM, OFFICE], ap="10.2.0.2", ep="10.1.0.3").site
    assert "ap -> ep  NO PATH, as both ends" in drawing.as_text(site)
    assert drawing.as_dot(site).count("color=red,") == 4
    assert [path["ok"] for path in drawing.as_data(site)["paths"]].count(False) == 2


walls = st.sampled_from(["all", "none", 9618, "9000-9100"])
zone = st.fixed_dictionaries({"nat": st.booleans(), "inbound_ports": walls, "outbound_ports": walls | st.just("all")})
spot = st.tuples(st.integers(0, 3), st.sampled_from([(4,), (4,), (6,), (4, 6)]))


@seeded
@given(st.lists(zone, min_size=3, max_size=3), st.lists(spot, min_size=4, max_size=4))
def test_any_layout_is_planned_whole_or_refused_with_a_pair(zones, spots):
    zones = [
        {"name": f"z{n}", "networks": [f"10.{n}.0.0/16", f"fd00:{n}::/64"], "inside": "z2" if n == 3 else None, **each}
        for n, each in enumerate(zones, 1)
    ]
    hosts = {
        name: [f"10.{at}.0.{n}" if family == 4 else f"fd00:{at}::{n}" for family in families]
        for n, (name, (at, families)) in enumerate(zip(("cm", "ap", "ep", "ep2"), spots, strict=True), 1)
    }
    planned = plan(zones, **hosts)
    assert all("can't reach the" in each.message and each.remedy for each in planned.errors)
    if not planned.errors:
        for name in hosts:
            assert knobs(planned, name)["COLLECTOR_HOST"]
            assert ("CCB_ADDRESS" in knobs(planned, name)) == (name in paths.registered(planned.site))
        # With the walls gone, nothing can be missing, and nobody needs a broker.
        flat = plan([], **hosts)
        assert not flat.errors
        assert not paths.registered(flat.site)
