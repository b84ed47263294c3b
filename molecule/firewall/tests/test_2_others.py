"""Beside rules that the site wrote."""

import pytest

PLANNED = {22, 9618}
RULES = "nft --stateless list ruleset"
OPEN = """
table inet site {
    set friends { type ipv4_addr; elements = { 10.77.0.90 } }
    chain web { tcp dport 8001 counter log prefix "web: accept " accept comment "the web"; }
    chain in {
        type filter hook input priority 0
        ct state invalid drop
        tcp dport vmap { 8000 : accept, 8001 : jump web }
        ip saddr @friends tcp dport 8002 accept
    }
}
"""
CLOSED = """
flush ruleset
table inet site {
    chain in {
        type filter hook input priority 0; policy drop
        ct state established,related accept
        iif lo accept
        tcp dport { 22, 8000 } accept
        counter reject
    }
}
"""


@pytest.fixture
def host(lab, firewall, install):
    if not lab["ap1"].ok("command -v iptables"):
        install("ap1", "iptables")
    firewall("ap1", enabled=False)
    yield lab["ap1"]
    lab["ap1"].run("systemctl stop nftables; nft flush ruleset")
    firewall("ap1")


def test_what_an_open_chain_admits_stays_reachable(host, firewall, reached):
    host.run("nft -f -", input=OPEN)
    host.run("iptables -A INPUT -p tcp -m multiport --dports 8003,8004 -m conntrack --ctstate NEW -j ACCEPT")
    theirs = host.out(RULES)
    assert firewall("ap1")["obstacles"] == []
    assert reached("ap1") == {*PLANNED, 8000, 8001, 8002, 8003, 8004}
    assert reached("ap1", "cm1", version=6) == {22, 8000, 8001}
    assert host.out(RULES).startswith(theirs)
    assert not firewall("ap1")["changed"]


def test_a_closed_chain_gets_the_planned_ports_again_after_a_reload(host, firewall, reached):
    host.write("/etc/nftables.conf", CLOSED)
    host.run("systemctl start nftables")
    theirs = host.out(RULES)
    assert reached("ap1") == {22, 8000}
    assert firewall("ap1")["obstacles"] == []
    host.run("systemctl reload nftables")
    assert reached("ap1") == {*PLANNED, 8000}
    assert not firewall("ap1")["changed"]

    (line,) = (line for line in host.out("nft --handle list ruleset").splitlines() if "9618" in line)
    edited = line.replace("accept", "drop").partition("#")[0]
    host.run("nft -f -", input=f"replace rule inet site in handle {line.split()[-1]} {edited}")
    assert firewall("ap1")["changed"] and reached("ap1") == {*PLANNED, 8000}
    firewall("ap1", enabled=False)
    assert host.out(RULES) == theirs


def test_iptables_that_closes_only_ipv4(host, firewall, reached):
    host.run("""set -e
        iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT
        iptables -A INPUT -p tcp -m multiport --dports 22,8000 -j ACCEPT; iptables -A INPUT -j REJECT""")
    theirs = host.out("iptables -S")
    options = {"sources": "10.77.0.0/24, fd77::/64", "extra_ports": "8001-8002"}
    firewall("ap1", **options)
    assert reached("ap1") == {*PLANNED, 8000, 8001, 8002}
    assert reached("ap1", version=6) == {22, 8001, 8002}
    assert not firewall("ap1", **options)["changed"]
    firewall("ap1", enabled=False)
    assert host.out("iptables -S") == theirs


def test_a_rule_against_a_planned_port_is_named(host, firewall):
    host.run("nft 'table inet site { chain in { type filter hook input priority 0; tcp dport 9000-9999 drop; }; }'")
    theirs = host.out(RULES)
    assert "the chain inet site in refuses 9618/tcp (HTCondor)" in firewall("ap1", check=False)["msg"]
    assert host.out(RULES) == theirs
    host.run("nft insert rule inet site in ip saddr 10.77.0.0/24 tcp dport 9618 accept")
    (obstacle,) = firewall("ap1", "--check")["obstacles"]
    assert "the chain inet site in may refuse 9618/tcp" in obstacle


def test_the_agent_and_the_firewall_share_a_chain_in_peace(lab, firewall, networked_job, reached):
    node = lab["ep1"]
    node.run("nft -f -", input=CLOSED.replace("flush ruleset", "").replace(", 8000", ""))
    firewall("ep1")
    networked_job()()
    settled = node.out("nft --handle --stateless list table inet site")
    assert "larkpool-jobs" in settled and reached("ep1") == PLANNED
    assert not firewall("ep1")["changed"]
    assert node.out("nft --handle --stateless list table inet site") == settled
    node.run("nft delete table inet site")
    assert firewall("ep1")["changed"] and reached("ep1") == PLANNED
