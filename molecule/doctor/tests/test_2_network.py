import pytest

from larkpool.lab import wait_until

STRAY = "/etc/condor/config.d/99-stray.conf"
SCHEDD_ADDRESS = "cat $(condor_config_val SCHEDD_ADDRESS_FILE)"
HOLD_PORTS = (
    "import socket, time; held = [socket.create_server(('', port)) for port in range(50000, 50040)]; time.sleep(120)"
)
HOLD_CONNECTIONS = (
    "import socket, time; held = [socket.create_connection(('10.77.0.22', 9618)) for _ in range(170)]; time.sleep(120)"
)


def firewall(hook, rule):
    chain = f"chain test {{ type filter hook {hook} priority 0; {rule}; }}"
    return f"echo 'table inet doctor_test {{ {chain}; }}' | nft -f -", "nft delete table inet doctor_test"


def test_blocked_port_of_a_worker(doctor, broken):
    with broken("ep1", *firewall("input", 'iifname != "lo" tcp dport 9618 drop')):
        assert "port 9618 of ep1 get no answer" in doctor.finds("network.blocked", ["ap1", "cm1"])


def test_blocked_way_to_the_manager(doctor, broken):
    rule = "ip daddr 10.77.0.10 tcp dport 9618 tcp flags syn reject with tcp reset"
    with broken("ep2", *firewall("output", rule), "ep2"):
        assert "port 9618 of cm1 are refused" in doctor.finds("network.blocked", ["ep2"])


@pytest.mark.parametrize(
    ("knob", "advertised", "said"),
    [
        ("TCP_FORWARDING_HOST = 10.77.0.98", "<10.77.0.98:", "advertises 10.77.0.98, not 10.77.0.11"),
        ("SCHEDD.SHARED_PORT_DAEMON_AD_FILE = /nowhere", "<10.77.0.11:0?", "its schedd advertises port 0"),
    ],
)
def test_wrong_address(lab, doctor, broken, knob, advertised, said):
    restart = "systemctl restart condor"
    with broken("ap1", f"echo '{knob}' > {STRAY}; {restart}", f"rm {STRAY}; {restart}", "ap1"):
        wait_until(lambda: advertised in lab["ap1"].out(SCHEDD_ADDRESS, check=False), "the wrong address")
        cause = doctor.finds("network.address", ["ap1"])
        assert said in cause and STRAY in cause


def test_lost_ccb_registration(lab, doctor, broken):
    """A NAT that has forgotten the connection resets it, as here the broker's next packet is answered."""
    port = lab["ep2"].out("ss -Htnp dport = :9618 | awk '/condor_shared/ {print $4}'").rpartition(":")[2]
    forget, remember = firewall("input", f"tcp dport {port} reject with tcp reset")
    with broken("ep2", forget, f"{remember}; systemctl restart condor", "ep2"):
        cause = doctor.finds("network.ccb", ["ep2"], "--timeout=10")
        assert "not registered with the broker at 10.77.0.10" in cause


def test_port_exhaustion(lab, doctor, broken):
    how = (
        f"printf 'IN_LOWPORT = 50000\\nIN_HIGHPORT = 50039\\n' > {STRAY};"
        f' systemd-run --unit=hold python3 -c "{HOLD_PORTS}"'
    )
    with broken("ep2", how, f"systemctl stop hold; rm {STRAY}", "ep2"):
        wait_until(lambda: lab["ep2"].out("ss -Hltn sport = :50039"), "the ports to be taken")
        assert "50000-50039 are used up" in doctor.finds("resources.ports", ["ep2"], "--limit=ep2")


def test_descriptors_running_out(lab, doctor, broken):
    restart = "systemctl restart condor"
    how = f"echo 'SHARED_PORT_MAX_FILE_DESCRIPTORS = 200' > {STRAY}; {restart}"
    with broken("ep2", how, f"systemctl stop hold; rm {STRAY}; {restart}", "ep2"):
        wait_until(lambda: lab["ep2"].out("ss -Hltn sport = :9618"), "the shared port")
        lab["ep2"].run(["systemd-run", "--unit=hold", "python3", "-c", HOLD_CONNECTIONS])
        wait_until(lambda: int(lab["ep2"].out("ls /proc/$(pgrep condor_shared_p)/fd | wc -l")) >= 160, "connections")
        cause = doctor.finds("resources.files", ["ep2"], "--limit=ep2", "--timeout=5")
        assert "its shared_port has reached 80% of its 200 file descriptors" in cause


def test_a_host_that_cannot_be_reached_is_one_finding(lab, doctor, broken):
    with broken("ep1", *firewall("input", "tcp dport { 22, 9618 } reject with tcp reset"), "ep1"):
        assert "can't be examined" in doctor.finds("host.unreachable", ["ep1"])
        report = lab.playbook("larkpool.htcondor.doctor", check=False).results[-1].result
        assert [each["check"] for each in report["findings"]] == ["host.unreachable"]
