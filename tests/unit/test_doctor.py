"""Doctor's judgement of made-up answers, its parsers, and its report."""

import copy
import json
import re
from pathlib import Path

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import render
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes import config, queues
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.pool import AD_TYPES
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey, digest
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.briefs import briefs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Ward, checks
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import Finding, lines, report
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

NOW, DAY = 1_800_000_000, 86400
KEY = "a signing key that nobody may ever see"
GROUPS = {"central_managers": ["cm1", "cm2"], "access_points": ["ap"], "execute_points": ["ep1", "ep2"]}
ADDRESSES = {"cm1": "10.0.0.1", "cm2": "10.0.0.2", "ap": "10.0.0.3", "ep1": "10.0.0.4", "ep2": "10.0.0.5"}
DAEMONS = {
    "cm1": ["COLLECTOR", "NEGOTIATOR"],
    "cm2": ["COLLECTOR"],
    "ap": ["SCHEDD"],
    "ep1": ["STARTD"],
    "ep2": ["STARTD"],
}
ROOT = Path(__file__).parents[2]

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def process():
    return {"age": 9000, "open_files": 20, "max_open_files": 1000}


def healthy_record(name, brief):
    sinful, daemons = f"<{ADDRESSES[name]}:9618>", ["MASTER", *DAEMONS[name]]
    stamps = {"MyAddress": sinful, "MyCurrentTime": NOW, "LastHeardFrom": NOW + 1}
    ads = [{"MyType": AD_TYPES[each], **stamps} for each in daemons if each in AD_TYPES]
    ads.append({"MyType": "Collector", "MonitorSelfTime": NOW, "MonitorSelfAge": 9000})
    claims, elected = brief["claims"], {"NEGOTIATOR": "HAD"} if brief["is_manager"] else {}
    versions = {"versions": {"local": "25.0.1", "remote": "25.0.1"}} if claims else {}
    seen = {
        "settings": {"CONDOR_VERSION": "25.0.1", "FULL_HOSTNAME": name, "CCB_ADDRESS": "", "UPDATE_INTERVAL": "300"},
        "files": brief["files"],
        "service": {
            "running": True,
            "enabled": True,
            "reconfig": False,
            "gated": False,
            "restart_for": [],
            "held_back": {},
            "elected": elected,
            "daemons": dict.fromkeys(elected) | {each: process() for each in daemons},
        },
        "token": claims and {"iss": "lab", "scope": claims["scope"], "sub": f"{name}@{claims['domain']}", "iat": NOW},
        "secrets": {f"/etc/condor/passwords.d/{key}": True for key in brief["keys"]},
        "collectors": {manager: {"ads": ads, **versions} for manager in GROUPS["central_managers"]},
        "address": {"own": {"MASTER": sinful}, "lost": []},
        "ports": [{"name": "IN_LOWPORT", "low": 9700, "high": 9799, "used": 50}],
        "connections": {},
        "certificates": {},
        "rivals": [],
        "queues": [],
        "installed": [],
        **({} if claims else {"trust": {"digest": "same", "public": Trust().dumps()}}),
    }
    return json.loads(json.dumps({"brief": brief, "seen": seen, "errors": {}, "time": NOW, "offset": 0}))


@pytest.fixture(scope="module")
def healthy():
    shared = {"pool_name": "lab", "pool_signing_key": KEY, "pool_config": {"S3_SECRET": KEY}}
    plan = plan_inventory(GROUPS, {name: {"ansible_host": at, **shared} for name, at in ADDRESSES.items()})
    assert not plan.errors
    return {name: healthy_record(name, brief) for name, brief in briefs(plan, ADDRESSES).items()}


def judged(records):
    ward = Ward(records.get)
    return report((each for name in records for each in ward.case(name).findings()), len(records))


def changed(healthy, changes):
    """Each key is a path from a host's ``seen``, or with ``..`` from its record."""
    records = copy.deepcopy(healthy)
    for path, value in changes.items():
        host, *keys, last = path.split("/")
        place = records[host] if keys[:1] == [".."] else records[host]["seen"]
        for key in keys[keys[:1] == [".."] :]:
            place = place[int(key) if isinstance(place, list) else key]
        place[int(last) if isinstance(place, list) else last] = value
    return records


def everyone(path, value, hosts=ADDRESSES):
    return {f"{host}/{path}": value for host in hosts}


def rival(knob, file="/etc/condor/config.d/99-local", **others):
    return {"file": file, "knob": knob, "value": "other", "deliberate": False, "last": False, "written": True, **others}


def through(*brokers):
    contacts = "%20".join(f"{broker}:9618#1" for broker in brokers)
    return {"ep1/settings/CCB_ADDRESS": "a, b", "ep1/address/own/MASTER": f"<10.0.0.4:9618?CCBID={contacts}>"}


def joined(listing):
    collector = {"MyType": "Collector", "MonitorSelfTime": NOW, "MonitorSelfAge": 9000}
    return {
        "ep1/collectors/cm1/ads": [collector],
        "ep1/collectors/cm1/joined": True,
        "cm1/collectors/cm1/listing": listing,
    }


AT = {"MyAddress": "<10.0.0.4:9618>"}
NO_UNIT = {"LoadState": "not-found"}
DISABLED = {"LoadState": "loaded", "ActiveState": "active", "UnitFileState": "disabled"}
HOSTS = ("ap", "ep1", "ep2")
REFUSED = {"ep1/collectors/cm1/refused": True, "ep1/collectors/cm1/versions": {}}
BOTH_REFUSE = REFUSED | {"ep1/collectors/cm2/refused": True, "ep1/collectors/cm2/versions": {}}
CASES = {
    "healthy, with a standby negotiator": ({}, {}),
    "a stopped manager, not those who miss it": (
        {"cm2/service/running": False, **everyone("collectors/cm2", {"closed": "refused"})},
        {"service.stopped": "cm2"},
    ),
    "a dead collector, not those who miss it": (
        {"cm2/service/daemons/COLLECTOR": None, **everyone("collectors/cm2", {"silent": "closed"})},
        {"service.daemon": "cm2"},
    ),
    "a blocked port folds": (
        everyone("collectors/cm1", {"closed": "silent"}, HOSTS),
        {"network.blocked": "ap ep1 ep2"},
    ),
    "no negotiator": ({"cm1/service/daemons/NEGOTIATOR": None}, {"service.none_active": "cm1 cm2"}),
    "two negotiators": ({"cm2/service/daemons/NEGOTIATOR": process()}, {"service.two_active": "cm1 cm2"}),
    "a guard explains why there is none": (
        {"cm1/service/daemons/NEGOTIATOR": None, "cm1/service/held_back": {"HAD": "a peer is silent"}},
        {"service.held_back": "cm1"},
    ),
    "a manager's clock, not everyone's": (
        {
            "cm1/../offset": 600,
            **{f"{h}/collectors/cm1/ads/{n}/LastHeardFrom": NOW + 600 for h in HOSTS for n in (0, 1)},
        },
        {"clock.skew": "cm1"},
    ),
    "the control node's clock shows on the managers": (everyone("../offset", -600), {"clock.skew": "cm1 cm2"}),
    "one late ad is no skew": ({"ep1/collectors/cm1/ads/0/LastHeardFrom": NOW + 600}, {}),
    "a pilot's ad is no wrong address": (
        {"ep1/collectors/cm1/ads/2": {"MyType": "Machine", "MyAddress": "<10.9.9.9:0>"}},
        {},
    ),
    "port 0": ({"ep1/collectors/cm1/ads/1/MyAddress": "<10.0.0.4:0?sock=a>"}, {"network.address": "ep1"}),
    "an address that waits for a restart": (
        {"ep1/address/own/MASTER": "<10.0.9.9:9618>", "ep1/service/restart_for": ["NETWORK_INTERFACE"]},
        {"service.restart": "ep1"},
    ),
    "two brokers": (through("10.0.0.1", "10.0.0.2"), {}),
    "one broker of two": (through("10.0.0.1"), {"network.ccb?": "ep1"}),
    "an address without its brokers": ({"ep1/settings/CCB_ADDRESS": "a"}, {"network.ccb": "ep1"}),
    "no broker": (through("10.0.0.1") | {"ep1/address/lost": ["10.0.0.1"]}, {"network.ccb": "ep1"}),
    "an expired token, not its refusal": (BOTH_REFUSE | {"ep1/token/exp": NOW - 1}, {"token.expired": "ep1"}),
    "a token from the future": (BOTH_REFUSE | {"ep1/token/iat": NOW + DAY}, {"token.early": "ep1"}),
    "a fresh token with a short life": ({"ep1/token/exp": NOW + DAY}, {}),
    "a token without limits": ({"ep1/token/scope": ""}, {"token.scope": "ep1"}),
    "another host's token": ({"ep1/token/sub": "ep2@_execute"}, {"token.subject": "ep1"}),
    "a revoked token": (
        BOTH_REFUSE | everyone("trust/public", Trust().revoke("ep1", ["ep1"]).dumps(), ("cm1", "cm2")),
        {"token.revoked": "ep1"},
    ),
    "a manager that missed a key": (REFUSED | {"cm1/trust/digest": "old"}, {"token.managers": "cm1 cm2"}),
    "a manager that lost its key": (REFUSED | {"cm1/secrets": {}}, {"token.no_key": "cm1"}),
    "a newer manager": ({"ep1/collectors/cm1/versions/local": "23.9.6"}, {}),
    "an older manager": ({"ep1/collectors/cm1/versions/remote": "23.9.6"}, {"versions.incompatible": "ep1"}),
    "a collector that has just restarted": (
        {"ep1/collectors/cm1/ads": [{"MyType": "Collector", "MonitorSelfTime": NOW, "MonitorSelfAge": 20}]},
        {"collector.restarted?": "ep1"},
    ),
    "an earlier file loses": ({"ep1/rivals": [rival("ALLOW_READ", "/etc/condor/config.d/00-stock")]}, {}),
    "unless it names a daemon": (
        {"ep1/rivals": [rival("STARTD.ALLOW_READ", "/etc/condor/config.d/00-stock")]},
        {"config.overridden": "ep1"},
    ),
    "the local file is read last": (
        {"ep1/rivals": [rival("DAEMON_LIST", "/etc/condor/condor_config.local", last=True)]},
        {"config.overridden": "ep1"},
    ),
    "a list that Larkpool adds to afterwards": ({"ep1/rivals": [rival("DAEMON_LIST")]}, {}),
    "a template that adds to it later": ({"ep1/rivals": [rival("DAEMON_LIST", last=True, written=False)]}, {}),
    "the same value, without what Larkpool adds": (
        {"cm1/rivals": [rival("ALLOW_ADVERTISE_STARTD", last=True, value=digest("$(ALLOW_DAEMON)"))]},
        {"config.overridden": "cm1"},
    ),
    "the same value": ({"ep1/rivals": [rival("ALLOW_READ", value=digest("*"))]}, {}),
    "an operator's file": ({"ep1/rivals": [rival("ALLOW_READ", deliberate=True)]}, {"config.on_call?": "ep1"}),
    "a denial, not those whom it hits": (
        {"cm1/rivals": [rival("DENY_ADVERTISE_STARTD")], "ep1/collectors/cm1/denied": ["ADVERTISE_STARTD"]},
        {"config.overridden": "cm1"},
    ),
    "connections that were not tried": ({"ap/connections": {"ep1": "untried"}}, {"network.untried?": "ap"}),
    "a pending restart is no reason to refuse": (
        {"ap/connections": {"ep1": "refused"}, "ep1/service/restart_for": ["NUM_CPUS"]},
        {"network.blocked": "ap", "service.restart": "ep1"},
    ),
    "unless it moves the port": (
        {"ap/connections": {"ep1": "refused"}, "ep1/service/restart_for": ["SHARED_PORT_PORT"]},
        {"service.restart": "ep1"},
    ),
    "a missing XRootD": ({"ep1/units": {"larkpool-xrootd.service": NO_UNIT}}, {"daemons.stopped": "ep1"}),
    "a disabled GridFTP": ({"ep1/units": {"larkpool-gridftp.service": DISABLED}}, {"daemons.disabled?": "ep1"}),
    "Open vSwitch's other name": ({"ep1/units": {"openvswitch.service": NO_UNIT}}, {}),
    "a host that the manager lists": (
        joined({"ep1": [{"MyType": "Machine", **AT}, {"MyType": "DaemonMaster", **AT}]}),
        {},
    ),
    "one that it doesn't": (joined({}), {"collector.missing": "ep1"}),
    "one that started after the listing": (joined({}) | {"cm1/../time": NOW - 9000}, {}),
    "a listing that failed": (joined(None), {}),
    "few ports": ({"ap/ports/0/used": 91}, {"resources.ports?": "ap"}),
    "no ports": ({"ap/ports/0/used": 99}, {"resources.ports": "ap"}),
    "few descriptors": ({"ap/service/daemons/SCHEDD/open_files": 750}, {"resources.files?": "ap"}),
    "a lapsed certificate": ({"ep1/certificates": {"/a.pem": NOW - DAY}}, {"certificates.expired": "ep1"}),
}


@pytest.mark.parametrize(("changes", "expected"), CASES.values(), ids=CASES)
def test_judgement(healthy, changes, expected):
    found = judged(changed(healthy, changes))
    marked = [(f["check"] + "?" * (f["severity"] == "warning"), " ".join(f["hosts"])) for f in found["findings"]]
    assert marked == list(expected.items()), found
    assert found["ok"] == all(check.endswith("?") for check in expected)


def test_an_unreachable_host_hides_its_symptoms_only_when_it_is_examined(healthy):
    records = changed(healthy, {"ap/connections": {"ep1": "silent"}})
    records["ep1"] = {"brief": records["ep1"]["brief"], "failure": "no route"}
    assert [each["check"] for each in judged(records)["findings"]] == ["host.unreachable"]
    del records["ep1"]
    assert [each["check"] for each in judged(records)["findings"]] == ["network.blocked"]


def test_nobody_negotiates_when_the_active_manager_is_lost(healthy):
    records = changed(healthy, {})
    records["cm1"] = {"brief": records["cm1"]["brief"], "failure": "no route"}
    assert [each["check"] for each in judged(records)["findings"]] == ["host.unreachable", "service.none_active"]
    del records["cm1"]
    assert judged(records)["findings"] == []


@pytest.mark.parametrize(("dead", "told"), [(["cm2"], True), (["cm1", "cm2"], False)])
def test_only_the_loss_of_every_controller_explains_an_agent_without_one(healthy, dead, told):
    status = {"warnings": ["no controller is in reach"], "problem": "", "drift": [], "current": True, "pending": False}
    changes = {"ep1/daemons": {"agent": status}, "ep1/../brief/settings": {"agent": {}}}
    changes |= {"ep1/../brief/controllers": ["cm1", "cm2"]}
    changes |= everyone("units", {"larkpool-controller.service": NO_UNIT}, dead)
    found = [each["check"] for each in judged(changed(healthy, changes))["findings"]]
    assert found == ["daemons.no_controller"] * told + ["daemons.stopped"]


def test_a_host_outside_the_pool_meets_none_of_its_checks():
    groups = {"central_managers": ["cm1"], "sdn_controllers": ["ep1"]}
    plan = plan_inventory(groups, {name: {"ansible_host": at, "pool_name": "lab"} for name, at in ADDRESSES.items()})
    seen = {"installed": ["controller"], "certificates": {}, "queues": [], "units": {}, "daemons": {}}
    assert judged({"ep1": {"brief": briefs(plan, ["ep1"])["ep1"], "seen": seen, "time": NOW}})["findings"] == []


def test_briefs_hold_no_secret(healthy):
    assert "S3_SECRET" in healthy["ep1"]["brief"]["knobs"]
    assert KEY not in json.dumps(healthy)


nonsense = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cm1", "ads", "exp", "own"]), inner),
    max_leaves=4,
)


@seeded
@given(
    st.sampled_from(["ep1", "cm1"]), st.sampled_from(sorted({p for _, ps in checks().values() for p in ps})), nonsense
)
def test_one_hosts_nonsense_costs_no_other_its_finding(healthy, host, probe, value):
    found = judged(changed(healthy, {f"{host}/{probe}": value, "ap/ports/0/used": 100}))
    assert "resources.ports" in [each["check"] for each in found["findings"] if each["hosts"] == ["ap"]]


@seeded
@given(st.text(), st.lists(st.sampled_from(list(ADDRESSES)), min_size=1))
def test_equal_findings_fold_and_print_as_text(cause, hosts):
    found = report([Finding("a.b", cause, "mend it", hosts=(host,)) for host in hosts], 5)
    assert [each["hosts"] for each in found["findings"]] == [sorted(set(hosts))]
    assert all(line.isprintable() for line in lines(found))


@seeded
@given(st.dictionaries(st.from_regex(r"K[A-Z_]{1,5}", fullmatch=True), st.text("ab =@\n", max_size=12), max_size=4))
def test_assignments_read_what_is_rendered(knobs):
    assert dict(config.assignments(render(knobs))) == {name: " ".join(text.split()) for name, text in knobs.items()}


def test_assignments_as_people_type_them():
    text = "# A = 1\r\n b=2 \\\r\n 3\r\nif defined X\r\n C = 4\r\nendif\r\nuse ROLE : Submit\r\nstartd.d = $(D) 5\r\n"
    assert list(config.assignments(text)) == [("B", "2 3"), ("STARTD.D", "$(D) 5")]
    assert config.extends("STARTD.D", "$(d:1) 5") and not config.extends("D", "$(DD)")


@seeded
@given(st.integers(8, 10**11))
def test_a_rate_agrees_with_what_tc_prints_of_it_and_with_no_other(rate):
    shown, units = rate // 8 * 8, ["", "K", "M", "G"]
    while len(units) > 1 and shown >= 1000 and (shown % 1000 == 0 or shown >= 10**6):
        shown, units = shown // 1000, units[1:]
    kernel = queues.classes(
        f"class htb 1:1a parent 1:fffe prio 0 rate {shown}{units[0]}bit ceil {shown}{units[0]}bit b"
    )
    assert queues.agree([rate, rate], kernel[25])
    assert not queues.agree([rate, rate * 2 + 99], kernel[25])


def test_a_probe_that_fails_spares_the_others():
    def good(_):
        return 1

    def bad(_):
        raise OSError("no such disk")

    survey = Survey({}, 1)
    survey.run(bad, good)
    assert (survey.seen, survey.errors) == ({"good": 1}, {"bad": "no such disk"})


def test_the_manual_lists_every_finding():
    source = "".join(path.read_text() for path in (ROOT / "plugins/plugin_utils/doctor").rglob("*.py"))
    rows = [
        re.findall(r"`([\w.]+)`", row)
        for row in re.findall(r"^\| (.*?) \|", (ROOT / "docs/doctor.md").read_text(), re.M)
    ]
    listed = {name if name[0] != "." else row[0].partition(".")[0] + name for row in rows for name in row}
    assert set(re.findall(r'Finding\(\s*"([\w.]+)"', source)) <= listed
