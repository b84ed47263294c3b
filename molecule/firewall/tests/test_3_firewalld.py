from concurrent.futures import ThreadPoolExecutor

import pytest

PLANNED = {22, 9618}
ZONES = "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones"


@pytest.fixture(scope="module", autouse=True)
def firewalld(lab, install, firewall):
    with ThreadPoolExecutor() as pool:
        list(pool.map(install, ["ap1", "ep1"], ["firewalld"] * 2))
    lab["ap1"].run("systemctl enable firewalld")
    assert "firewalld is enabled but not running" in firewall("ap1", check=False)["msg"]
    for name in ("ap1", "ep1"):
        lab[name].run("systemctl start firewalld")
    lab["ap1"].run("firewall-cmd --add-port=8000/tcp")
    yield
    for name in ("ap1", "ep1"):
        lab[name].run("systemctl disable --now firewalld")
    firewall("ap1,ep1")
    assert "9618" not in lab["ep1"].out("firewall-offline-cmd --list-all-zones")


def test_a_job_runs_and_the_zones_own_rules_stay(lab, firewall, reached, networked_job):
    assert reached("ap1") == {22}
    result = firewall("ap1,ep1").result("ap1")
    assert (result["backend"], result["obstacles"]) == ("firewalld", [])
    assert reached("ap1") == {*PLANNED, 8000}  # No reload took the runtime rule.
    finish = networked_job()
    for name in ("ap1", "ep1"):
        lab[name].run("firewall-cmd --reload")
        assert reached(name) == PLANNED
    finish()
    assert not firewall("ap1,ep1").changed


def test_drift_sources_and_removal(lab, firewall, reached):
    host = lab["ap1"]
    firewall("ap1", enabled=False)
    host.run("""set -e
        firewall-cmd --zone=internal --add-source=10.77.0.90; firewall-cmd --zone=drop --add-source=10.77.9.0/24
        firewall-cmd --add-port=9618/tcp""")
    theirs = host.out(ZONES)
    options = {"extra_ports": [{"port": "8001-8002", "sources": ["10.77.0.90", "fd77::/64"]}]}
    firewall("ap1", **options)
    assert reached("ap1") == {*PLANNED, 8001, 8002} and reached("ap1", "cm1") == PLANNED
    assert host.out("firewall-cmd --zone=drop --list-rich-rules") == ""

    rule = 'rule priority="9618" port port="9618" protocol="tcp" accept'
    host.run(["firewall-cmd", "--zone=internal", f"--remove-rich-rule={rule}"])
    (diff,) = firewall("ap1", "--check", "--diff", **options)["diff"]
    assert diff["after_header"] == "firewalld's running zone internal"
    assert 9618 not in reached("ap1")
    firewall("ap1", enabled=False)
    assert host.out(ZONES) == theirs


def test_what_stands_against_a_planned_port_is_named(lab, firewall):
    lab["ap1"].run(["firewall-cmd", '--add-rich-rule=rule port port="9618" protocol="tcp" reject'])
    lab["ap1"].run("firewall-cmd --zone=block --add-interface=eth9")
    obstacles = str(firewall("ap1", "--check")["obstacles"])
    assert "inet firewalld filter_IN_public_deny" in obstacles and "zone block admits nothing" in obstacles
