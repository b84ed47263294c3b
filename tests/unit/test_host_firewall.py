import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_listeners, firewall_rulesets
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_listeners import Listener
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import HTCONDOR, label, service
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
TRANSFERS = {"transfer_server_exports": [{"path": "/data"}], "transfer_server_grid_map": {"/O=Site/CN=a": "a"}}
HARDWARE = {"sdn_switch_type": "hardware", "sdn_switch_wan_port": 7, "sdn_switch_table_size": 9000}
HARDWARE |= {"sdn_switch_queues": {"cms": 3}}
GROUPS = {"central_managers": ["cm"], "access_points": ["ap"], "execute_points": ["ep"]}
GROUPS |= {"sdn_controllers": ["ctl"], "transfer_servers": ["xfer"], "sdn_switches": ["core"]}


def plan(ep=(), **shared):
    own = {"cm": {}, "ap": {}, "ep": dict(ep), "ctl": {}, "xfer": TRANSFERS, "core": HARDWARE}
    common = {"pool_name": "site", "host_firewall_enabled": True, "pool_projects": [{"name": "cms"}], **shared}
    hosts = {name: {"ansible_host": f"10.0.0.{n}", **common, **its} for n, (name, its) in enumerate(own.items(), 1)}
    return plan_inventory(GROUPS, hosts)


def opened(site, host):
    assert not site.errors
    return {label(each): each["sources"] for each in site.hosts[host]["host_firewall"]["settings"]["services"]}


def test_each_group_gets_its_ports():
    site = plan({"pool_shared_port": False, "pool_port_range": "9700-9999"}, host_firewall_sources="10.0.0.0/24")
    near = ["10.0.0.0/24"]
    assert opened(site, "cm") == opened(site, "ap") == {"9618/tcp": near}
    assert opened(site, "ep") == {"9700-9999/tcp": near, "9700-9999/udp": near}
    assert opened(site, "ctl") == {"6653/tcp": near, "6654/tcp": near}
    assert opened(site, "xfer") == {"2811/tcp": [], "50000-51000/tcp": [], "1094/tcp": []}
    assert "host_firewall" not in site.hosts["core"]
    assert "host_firewall" not in plan(host_firewall_enabled="no").hosts["cm"]


@pytest.mark.parametrize(
    ("ep", "words"),
    [
        ({"pool_shared_port": False}, "pool_port_range: is required"),
        ({"host_firewall_sources": "10.0.0.1"}, "leaves out ap (10.0.0.2)"),
        ({"host_firewall_sources": []}, "empty list"),
        ({"host_firewall_ssh_sources": "admin.example"}, "is no source"),
        ({"host_firewall_ssh_sources": "10.0.0.1/24"}, "no host bits"),
        ({"host_firewall_ssh_sources": [f"10.1.{2 * n}.0/24" for n in range(65)]}, "more than 64"),
        ({"host_firewall_extra_ports": [70000]}, "no TCP or UDP port"),
        ({"host_firewall_extra_ports": ["80/sctp"]}, "no TCP or UDP port"),
        ({"host_firewall_extra_ports": ["all"]}, "no TCP or UDP port"),
        ({"host_firewall_extra_ports": [{"port": 80, "source": "10.0.0.1"}]}, "Did you mean sources"),
        ({"host_firewall_timeout": 0}, "from 5 to 3600"),
    ],
)
def test_errors(ep, words):
    (error,) = plan(ep).errors
    assert words in str(error) and error.hosts == ("ep",)


def test_an_access_point_must_admit_routed_jobs():
    routed = {"job_network_enabled": True, "job_network_mode": "routed", "job_network_subnets": "10.8.1.0/24"}
    (error,) = plan(routed, host_firewall_sources="10.0.0.0/24").errors
    assert error.hosts == ("ap",) and "the jobs of ep" in error.message
    assert not plan(routed, host_firewall_sources="10.0.0.0/8").errors


@seeded
@given(st.integers(1, 9000), st.integers(1, 99), st.sampled_from(["tcp", "udp"]), st.sampled_from(["-", ":"]))
def test_extra_ports_as_people_type_them(low, more, protocol, dash):
    typed = f"{low}{dash}{low + more}/{protocol.upper()}"
    for value in (typed, [typed], [{"port": typed}]):
        site = plan({"host_firewall_extra_ports": value})
        assert list(opened(site, "ep")) == ["9618/tcp", f"{low}-{low + more}/{protocol}"]


def test_only_ports_that_others_call_linger():
    listening = [Listener(9618, "condor_shared_p", 0), Listener(40000, "condor_schedd", 0)]
    listening.append(Listener(8000, "condor_shared_p", 2001))
    planned, earlier = [service(HTCONDOR, "tcp", 9700)], [service(HTCONDOR, "udp", 9800, 9899)]
    assert [*map(label, firewall_listeners.still_in_use(listening, planned, earlier, []))] == ["9618/tcp"]
    earlier.append(service(HTCONDOR, "tcp", 9800, 9899))
    assert firewall_listeners.still_in_use([Listener(9801, "condor_master", 0)], planned, earlier, []) == earlier


def table(*rules, policy="accept", **chains):
    chains["in"] = [f"type filter hook input priority filter; policy {policy};", *rules]
    body = "".join(
        f"\tchain {name} {{\n" + "".join(f"\t\t{rule}\n" for rule in its) + "\t}\n" for name, its in chains.items()
    )
    ports = "\tset ports {\n\t\ttype inet_service\n\t\telements = { 22,\n\t\t\t     9618 }\n\t}\n"
    return firewall_rulesets.parse(f"table inet site {{\n{ports}{body}}}\n")


def verdicts(found, port=9618, opened=False):
    return [each.certain for each in firewall_rulesets.Probe(found, 4, "tcp", port).refusals("in", opened=opened)]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (["ct state invalid drop", "udp dport 9618 drop", "ip saddr 10.9.9.9 drop", "tcp dport 22 drop"], []),
        (['iif != "lo" ip daddr 127.0.0.0/8 drop', "ip6 saddr ::/0 tcp dport 9618 drop"], []),
        (["tcp dport @ports accept", "ct state new drop"], []),
        (['tcp dport @ports counter log prefix "accept" reject with tcp reset comment "no"'], [True]),
        (["tcp dport != { 22, 80 } drop"], [True]),
        (["ct state vmap { established : accept, new : jump deny }"], [True]),
        (["jump deny"], [True]),
        (["ip saddr 10.0.0.0/8 accept", "jump deny"], [False]),
        (['iifname "eth0" drop'], [False]),
        (["meta pkttype host limit rate 5/second burst 5 packets reject"], [False]),
        (["ip saddr != 10.0.0.0/8 tcp dport 9618 drop"], [False]),
    ],
)
def test_refusals(rules, expected):
    assert verdicts(table(*rules, deny=["drop"])) == expected


def test_an_opened_chain_refuses_only_before_its_end():
    assert verdicts(table("reject", "tcp dport 9618 drop", policy="drop"), opened=True) == []
    assert verdicts(table(policy="drop")) == [True]


spans = st.tuples(st.integers(1, 40), st.integers(1, 9), st.sampled_from(["accept", "drop"]))


@seeded
@given(st.lists(spans, max_size=5), st.integers(1, 40), st.integers(0, 9))
def test_a_refusal_anywhere_in_a_range_is_found(rules, low, more):
    found = table(*(f"tcp dport {first}-{first + size} {verdict}" for first, size, verdict in rules))
    fates = [next((v for first, size, v in rules if 0 <= p - first <= size), "") for p in range(low, low + more + 1)]
    probed = firewall_rulesets.ports_to_probe(found, low, low + more)
    assert any(verdicts(found, port) for port in probed) == ("drop" in fates)


def test_a_mirror_has_only_what_leads_to_an_accept():
    rules = ["jump bans", "tcp dport @ports counter jump web", 'log prefix " accept " drop']
    mirror = firewall_rulesets.Mirror(table(*rules, bans=["drop"], web=["ip saddr 10.9.9.9 return", "accept"]))
    assert mirror.copy("bans") is None and mirror.copy("in") == "inet.site.in"
    assert mirror.blocks["chain inet.site.in"] == ["tcp dport @inet.site.ports jump inet.site.web"]
    assert mirror.blocks["chain inet.site.web"] == ["ip saddr 10.9.9.9 return", "accept"]
    assert len(mirror.blocks) == 3
