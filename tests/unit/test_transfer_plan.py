import json

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_credentials, transfer_files
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DaemonError
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.lab.grid import Credential

SITE = {
    "pool_name": "site",
    "pool_projects": [{"name": "cms", "members": ["user1"], "wan_rate": 8, "wan_max_rate": 8}],
    "sdn_switch_wan_port": "eth2",
    "sdn_switch_site_ports": ["eth1"],
    "sdn_switch_wan_rate": 100,
    "sdn_switch_named_queues": [{"name": "fast", "max_rate": 40}, {"name": "slow", "max_rate": 1}],
    "transfer_server_exports": [{"path": "/data"}],
    "transfer_server_grid_map": {"/O=Example/CN=One": "user1"},
}
GROUPS = {"central_managers": ["cm"], "sdn_controllers": ["cm"], "sdn_switches": ["core"], "transfer_servers": ["xfer"]}


def plan(**variables):
    own = {f"transfer_server_{name}": value for name, value in variables.items()}
    hosts = {name: {"ansible_host": f"10.0.0.{number}"} for number, name in enumerate(("cm", "core", "xfer"), 1)}
    return plan_inventory(GROUPS, {name: SITE | own | each for name, each in hosts.items()})


def params(**variables):
    site = plan(**variables)
    assert site.errors == []
    return site.hosts["xfer"]["transfer_server"]


@pytest.fixture(scope="module")
def authority():
    return Credential("Authority")


def test_rules_as_people_type_them_equal_clean_ones():
    typed = [{"queue": " FAST", "project": "CMS", "user": "user1@Site", "directory": "//data/./a/*"}]
    clean = [{"queue": "fast", "project": "cms", "user": "user1@site", "directory": "/data/a"}]
    assert params(rules=typed)["watcher"]["rules"] == params(rules=json.dumps(clean))["watcher"]["rules"] == clean


def test_queues_are_ranked_by_their_rates():
    assert params()["watcher"]["slowest_first"][:3] == ["slow", "cms", "fast"]
    assert params(rules=[{"queue": "Unclassified"}])["watcher"]["rules"][0]["queue"] == ""


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rules": [{"queue": "fsat"}]}, "Did you mean fast?"),
        ({"rules": [{"queue": "control"}]}, "is not in pool_projects or"),
        ({"rules": [{"queue": "fast", "project": "slow"}]}, "'slow' is not in pool_projects"),
        ({"rules": [{"queue": "fast", "dir": "/data"}]}, "no such key"),
        ({"rules": [{"queue": "fast", "directory": "/data/../etc"}]}, "is not a directory"),
        ({"rules": [{"queue": "fast", "directory": "/data/*.root"}]}, "is not a directory"),
        ({"rules": [{"queue": "fast", "user": "user1@elsewhere"}]}, "not a local account"),
        ({"rules": [{"queue": "fast"}] * 1001}, "more than 1000"),
        ({"exports": []}, "has 0 directories"),
        ({"exports": [{"path": "/"}]}, "can't be exported"),
        ({"exports": [{"path": "/a,RW/etc"}]}, "can't be exported"),
        ({"exports": [{"path": "/var"}]}, "the system's files"),
        ({"exports": [{"path": "/a"}, {"path": "/a/b/"}]}, "overlaps the export /a"),
        ({"exports": [{"path": "/a", "mode": 755}]}, "in quotes"),
        ({"exports": [{"path": "/a", "xrootd_writers": ["user1"]}]}, "is read-only"),
        ({"exports": [{"path": "/a", "writable": True, "xrootd_writers": ["*"]}]}, "no subject is mapped"),
        ({"grid_map": {}}, "nobody could log in"),
        ({"grid_map": {"/CN=One": "root"}}, "other than root"),
        ({"grid_map": {"CN=One,O=Example": "user1"}}, "-nameopt compat"),
        ({"grid_map": {'/CN=One" root': "user1"}}, "not a subject"),
        ({"grid_map": {"/CN=One+": "user1"}}, "not a subject"),
        ({"services": ["http"]}, "one of gridftp, xrootd"),
        ({"data_ports": "2000"}, "Write a range"),
        ({"data_ports": "2000-3000"}, "2811 is also among"),
        ({"host_certificate": "hostcert.pem"}, "neither a certificate"),
    ],
)
def test_bad_input_is_refused_with_its_cause(variables, cause):
    assert cause in "\n".join(map(str, plan(**variables).errors))


def test_rules_that_never_apply_are_warned_of():
    rules = [{"queue": "fast", "directory": path} for path in ("/data/a", "/data/a1", "/data/a/b", "/datum")]
    found = [str(problem) for problem in plan(rules=rules).warnings if "transfer_server" in problem.variable]
    assert len(found) == 2
    assert "rules[2]: never applies, as transfer_server_rules[0]" in found[0]
    assert "'/datum' is not exported" in found[1]


def test_a_server_that_is_off_needs_no_variables():
    assert params(enabled="no", exports=[], grid_map={})["enabled"] is False


@pytest.mark.parametrize("variable", ["host_key", "host_certificate", "trusted_cas"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", " "])
def test_no_plan_or_error_shows_a_key(authority, variable, line_end):
    site = plan(**{variable: authority.key.replace("\n", line_end)})
    assert bool(site.errors) == (variable != "host_key" or line_end == " ")
    assert authority.key.splitlines()[2] not in repr(site)


def test_credentials_are_checked_against_each_other(authority):
    other = Credential("xfer", authority)
    key = transfer_credentials.read(other.key.replace("\n", "\r\n"), "key")
    assert key == other.key
    assert transfer_credentials.check(other.certificate, key) == []
    with pytest.raises(DaemonError, match="is not the key of"):
        transfer_credentials.check(other.certificate, authority.key)


def test_authorities_of_one_name_each_get_a_file(authority):
    _, written = transfer_credentials.authorities(authority.certificate * 2 + Credential("Authority").certificate)
    assert sorted(name.rpartition(".")[2] for name in written) == ["0", "1", "signing_policy"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(st.sampled_from('/.a,%$*~ "\\\n='), max_size=6))
def test_what_the_plan_accepts_stays_one_value_in_every_file(text):
    site = plan(exports=[{"path": f"/d{text}"}])
    if not site.errors:
        config = transfer_files.gridftp(site.hosts["xfer"]["transfer_server"]["servers"], "/cas")
        (line,) = (each for each in config[transfer_files.GRIDFTP_CONFIG].splitlines() if "/d" in each)
        assert set(line.removeprefix("restrict_paths R/d")) <= set("/.a=")
    site = plan(grid_map={f"/CN=a{text}": "user1"})
    if not site.errors:
        written = transfer_files.grid_map(site.hosts["xfer"]["transfer_server"]["servers"])
        assert (written.count("\n"), written.count('"'), written.count("\\")) == (2, 2, 0)


def test_a_key_in_the_certificates_file_is_not_copied(authority):
    assert transfer_credentials.only_certificates(authority.key + authority.certificate) == authority.certificate
