"""Who may tell the controller what."""

import json

import pytest

# Connects as the host's agent, or as nobody, sends its input and prints what comes back.
CLIENT = """\
import socket, ssl, sys
address, port, identity = sys.argv[1:]
context = ssl.create_default_context(cafile="/etc/larkpool/tls/agent/authority.pem")
context.verify_flags = 0
if identity: context.load_cert_chain(f"{identity}/certificate.pem", f"{identity}/key.pem")
try:
    line = context.wrap_socket(socket.create_connection((address, port), 30), server_hostname="larkpool-controller")
    line.sendall(sys.stdin.buffer.read())
    for reply in line.makefile("rb"):
        print(reply.decode(errors="replace").strip())
        if b'"done"' in reply: break
except OSError as error:
    print(type(error).__name__, file=sys.stderr)
"""
AGENT = "/etc/larkpool/tls/agent"


@pytest.fixture(scope="module")
def say(lab, in_step, flows, steady_flows):
    """Speaks for ep1 in place of its agent. Afterwards the same controller runs, with the same flows."""
    before, controller = steady_flows(), lab[in_step()["controller"]]
    pid = controller.out("systemctl show --property=MainPID larkpool-controller")
    lab["ep1"].run("systemctl stop larkpool-agent")

    def send(text, identity=AGENT, port=6654):
        return lab["ep1"].out(["python3", "-c", CLIENT, controller.spec.address, str(port), identity], input=text)

    yield send
    lab["ep1"].run("systemctl start larkpool-agent")
    in_step()
    assert controller.out("systemctl show --property=MainPID larkpool-controller") == pid
    assert flows() == before


def update(**put):
    return json.dumps({"type": "update", "version": 1, "full": True, "put": put, "drop": []}) + "\n"


def test_a_node_speaks_only_for_its_own_jobs(say, tenants, flows):
    block = {"kind": "block", "project": "cms", "first": 10240, "count": 2048}
    reply = say(
        update(
            routed={"kind": "job", "project": "cms", "addresses": tenants["ep2", "user2"].addresses[:1]},
            derived={"kind": "job", "project": "cms", "addresses": tenants["ep3", "user2"].addresses[1:]},
            host=block | {"addresses": ["10.77.0.11"]},
            stranger=block | {"addresses": ["fd77::11"]},
            transfer={"kind": "transfer", "queue": "cms", "connections": [["10.77.0.21", 1, "10.77.0.99", 1]]},
        )
    )
    refused = json.loads(reply.splitlines()[-1])["refused"]
    assert set(refused) == {"routed", "derived", "host", "stranger", "transfer"}
    assert refused["host"] == "10.77.0.11 belongs to ap1"
    assert not any("10.77.0.11" in flow or "10.77.0.99" in flow for flow in flows())


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("hello\n", "not JSON"),
        ("[" * 100_000 + "\n", "not JSON"),
        ('{"type": "update", "version": 1, "full": true, "put": [], "drop": 7}\n', "needs put and drop"),
        ('{"type": "update", "version": 9}\n', "speaks version 1"),
        (update(**{str(number): {} for number in range(10_001)}), "more than 10000 entries"),
    ],
    ids=["text", "nested", "types", "version", "entries"],
)
def test_a_malformed_message_is_refused(say, text, reason):
    assert reason in json.loads(say(text).splitlines()[-1])["reason"]


def test_an_oversized_message_is_cut_off(say):
    assert '"done"' not in say(update(big={"kind": "job", "slot": "x" * (17 << 20)}))


def test_without_the_right_certificate_nothing_is_heard(lab, say):
    lab["ep1"].run(
        "mkdir -p /root/own && cd /root/own && openssl req -x509 -newkey ed25519 -nodes -keyout key.pem"
        " -out certificate.pem -subj '/CN=Larkpool agent' -addext subjectAltName=URI:larkpool:agent:ep1"
    )
    assert say(update(), identity="") == say(update(), identity="/root/own") == ""
    logs = "".join(lab[name].out("journalctl --unit=larkpool-controller") for name in ("cm1", "ap1"))
    assert "refused a connection to port 6654: self-signed certificate" in logs
    assert say("", port=6653) == "", "a node is no switch"
