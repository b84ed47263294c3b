import re

from larkpool.lab import wait_until


def test_dead_agent(doctor, broken):
    with broken("ep1", "systemctl stop larkpool-agent", "systemctl start larkpool-agent", "ep1"):
        assert "the node agent" in doctor.finds("daemons.stopped", ["ep1"], "--limit=ep1")


def test_stuck_agent(doctor, broken):
    signal = "systemctl kill --kill-whom=main larkpool-agent --signal"
    with broken("ep1", f"{signal} STOP", f"{signal} CONT", "ep1"):
        assert "node agent does not answer" in doctor.finds("daemons.silent", ["ep1"], "--limit=ep1", "--timeout=4")


def test_dead_controller(doctor, broken):
    with broken("cm1", "systemctl stop larkpool-controller", "systemctl start larkpool-controller", "cm1,ep1"):
        (symptom,) = wait_until(lambda: doctor("--limit=ep1"), "the agent to miss the controller")
        assert symptom["check"] == "daemons.no_controller"
        assert "the controller" in doctor.finds("daemons.stopped", ["cm1"])


def test_queue_that_differs_from_the_kernels(lab, doctor):
    def tampered():
        lab["ep1"].run("tc class change dev lark-in classid 1:1 htb rate 3mbit ceil 7mbit")
        return doctor("--limit=ep1")

    # Open vSwitch rewrites its queues whenever the agent clears away an earlier test's job.
    (found,) = wait_until(tampered, "the change to last")
    assert found["check"] == "queues.differ"
    assert found["cause"] == (
        "queue 0 on lark-in has 0.064 to 1 Mbit/s in Open vSwitch, and has 3 to 7 Mbit/s in the kernel"
    )
    lab["ep1"].run(re.search("`(ovs-vsctl .*?)`", found["remedy"])[1])
    assert doctor("--limit=ep1") == []


def test_settings_that_differ_from_the_plan(doctor):
    found = doctor.finds("daemons.differs", ["ep1"], "--limit=ep1", "-e", "job_network_ready_namespaces=3")
    assert found == "the node agent's settings differ from the plan in ready"


def test_certificate_about_to_lapse(doctor, broken):
    path, authority = "/etc/larkpool/tls/controller/certificate.pem", "/etc/larkpool/authority"
    shorten = f"openssl x509 -in /run/kept.pem -days 3 -CA {authority}/certificate.pem -CAkey {authority}/key.pem"
    restore = f"cp /run/kept.pem {path}; systemctl restart larkpool-controller"
    with broken("cm1", f"cp {path} /run/kept.pem; {shorten} -out {path}", restore, "cm1,ep1"):
        assert f"{path} expires in 3 days" in [each["cause"] for each in doctor("--limit=cm1")]
