import subprocess

import pytest

from larkpool.lab import wait_until

PLANNED = {22, 9618}
EVERYTHING = {*PLANNED, *range(8000, 8006)}
ECHO_LINES = "while read -r line; do echo $line >&3; head -1 <&3; done"
RULES = "nft --stateless list ruleset"
PROXY = "/usr/lib/systemd/systemd-socket-proxyd"
FILES = "find /etc /usr/local /run -path '*larkpool*firewall*' 2>/dev/null; true"


def test_only_what_is_planned_is_open(reached):
    for host in ("cm1", "ap1", "ep1"):
        assert reached(host) == PLANNED
    assert reached("cm1", version=6) == {22}  # The pool is IPv4's.


def test_turning_it_off_and_on_costs_no_job_and_no_connection(lab, firewall, reached, networked_job):
    assert "lark" in lab["ap1"].out(RULES)
    assert lab.converge(variables={"host_firewall_enabled": False}).changed
    assert lab["ap1"].out(RULES) == lab["ap1"].out(FILES) == ""
    assert reached("ap1") == reached("ep1") == EVERYTHING
    finish = networked_job()
    # With no rule on ap1, nothing tracks this connection.
    argv = lab["peer"].argv(["timeout", "120", "bash", "-c", f"exec 3<>/dev/tcp/10.77.0.11/8000; {ECHO_LINES}"])
    with subprocess.Popen(argv, stdin=-1, stdout=-1, text=True) as old:
        print("before", file=old.stdin, flush=True)
        assert old.stdout.readline() == "before\n"
        warnings = firewall("all").result("ap1")["warnings"]
        assert reached("ap1") == PLANNED
        print("after", file=old.stdin, flush=True)
        assert old.stdout.readline() == "after\n"
    assert "8000 (python3)" in str(warnings)
    finish()


@pytest.mark.parametrize(
    "damage", ["flush ruleset", "insert rule inet larkpool_firewall input tcp dport 8000 accept"], ids=["flush", "edit"]
)
def test_damage_is_shown_and_mended(lab, firewall, reached, damage):
    host = lab["cm1"]
    host.run(f"nft {damage}")
    damaged = host.out(RULES)
    (diff,) = firewall("cm1", "--check", "--diff")["diff"]
    assert diff["before"].strip() == damaged and "th dport 9618 accept" in diff["after"]
    assert host.out(RULES) == damaged
    assert firewall("cm1")["changed"] and reached("cm1") == PLANNED


def test_sources_extra_ports_and_every_port_of_sshd(lab, firewall, reached, networked_job):
    node = lab["ep1"]
    node.write("/etc/ssh/sshd_config.d/ports.conf", "Port 22\nPort 2222\n")
    node.run("systemctl restart ssh")
    extra = ["8000", {"port": "8001-8002/tcp", "sources": "10.77.0.90, fd77::/64"}, "8003/udp"]
    assert firewall("ep1", sources="10.77.0.0/27", extra_ports=extra)["ssh_ports"] == [22, 2222]
    assert reached("ep1") == reached("ep1", version=6) == {22, 8001, 8002}
    assert reached("ep1", "ap1") == {*PLANNED, 8000}
    assert reached("ep1", ports=[2222])
    networked_job()()
    node.run("rm /etc/ssh/sshd_config.d/ports.conf; systemctl restart ssh")
    firewall("ep1")


def test_ssh_sources_must_hold_the_controller(firewall, reached):
    assert "connects from 10.77.0.1," in firewall("cm1", ssh_sources="10.77.0.90", check=False)["msg"]
    firewall("cm1", ssh_sources="10.77.0.1")
    assert reached("cm1") == {9618}
    firewall("cm1")


def test_an_admin_who_comes_through_a_vpn_must_name_its_port(lab):
    host = lab["cm1"]
    host.run("ip tuntap add vpn0 mode tun && ip link set vpn0 up && ip route add 192.0.2.9 dev vpn0")
    script = '#!/bin/sh\nSSH_CONNECTION="192.0.2.9 4000 10.77.0.10 22" exec python3 "$@"\n'
    host.write("/usr/local/bin/python-by-vpn", script, mode="755")
    try:
        by_vpn = {"ansible_python_interpreter": "/usr/local/bin/python-by-vpn"}
        refused = lab.converge(args=["--limit=cm1"], variables=by_vpn, check=False)
    finally:
        host.run("ip link delete vpn0")
    assert "connects through the VPN on vpn0" in refused.result("cm1")["msg"]


def test_a_change_that_cuts_off_the_controller_undoes_itself(lab, firewall, reached):
    host = lab["cm1"]
    firewall("cm1", extra_ports=[2200])
    host.run(f"systemd-run --collect --unit=relay --socket-property=ListenStream=2200 {PROXY} 127.0.0.1:22")
    host.run("nft 'table ip nat { chain in { type nat hook prerouting priority 0; tcp dport 22 redirect to 2200; }; }'")
    before = host.out("nft list table inet larkpool_firewall; cat /etc/larkpool/host-firewall.json")
    assert "were undone" in firewall("cm1", timeout=5, check=False)["msg"]
    assert host.out("nft list table inet larkpool_firewall; cat /etc/larkpool/host-firewall.json") == before
    assert reached("cm1") == PLANNED
    host.run("nft delete table ip nat")
    firewall("cm1")
    host.run("systemctl stop relay.socket")


def test_dhcp_is_opened_where_an_address_is_leased(lab, firewall):
    lab["cm1"].run("ip address add 10.77.9.10/24 dev eth0 valid_lft 600 preferred_lft 600")
    assert firewall("cm1", "--check")["open"] == ["9618/tcp", "68/udp"]
    lab["cm1"].run("ip address delete 10.77.9.10/24 dev eth0")


def test_a_port_that_htcondor_still_uses_stays_open(lab, inventory):
    playbook = inventory.parent / "role.yml"
    result = lab.playbook(playbook, args=["--limit=ep1", "--check"], variables={"pool_port": 9700}).result("ep1")
    assert result["open"] == ["9700/tcp", "9618/tcp"]


def test_the_rules_come_back_as_at_boot_and_after_nftables_service(lab, reached):
    host = lab["cm1"]
    assert "larkpool-firewall" in host.out("systemctl list-dependencies multi-user.target")
    host.run("systemctl stop larkpool-firewall; nft flush ruleset; rm -r /run/larkpool-firewall")
    assert reached("cm1") == EVERYTHING
    host.run("systemctl start multi-user.target")
    wait_until(lambda: reached("cm1") == PLANNED, "the firewall's unit")
    for verb in ("start", "reload", "restart", "stop"):
        host.run(f"systemctl {verb} nftables")
        assert reached("cm1") == PLANNED
