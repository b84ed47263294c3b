"""Certificates stay valid, whether or not anyone runs a playbook."""

import pytest

from larkpool.lab import wait_until

# Signs a host's key again, for as many days as it is told.
REISSUE = """\
import sys
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import *
holder = Holder(sys.argv[1], sys.argv[2], frozenset(sys.argv[4:]))
print(Authority().issue(holder, sys.stdin.read(), int(sys.argv[3])))
"""


@pytest.fixture
def age(lab):
    """Gives a daemon a certificate with ten days left, and returns a test of whether it has a fresh one."""

    def reissue(name, kind):
        host, directory = lab[name], f"/etc/larkpool/tls/{kind}"
        addresses = [host.spec.address, host.spec.address6] * (kind == "transfers")
        command = ["/opt/larkpool-controller/current/bin/python", "-c", REISSUE, kind, name, "10", *addresses]
        host.write(
            f"{directory}/old", lab["cm1"].out(command, input=host.out(f"openssl pkey -pubout -in {directory}/key.pem"))
        )
        host.run(f"mv {directory}/old {directory}/certificate.pem")
        return lambda: host.ok(f"openssl x509 -noout -checkend {300 * 86400} -in {directory}/certificate.pem")

    return reissue


def test_daemons_renew_their_own(age, in_step):
    checks = [age("xfer1", "transfers"), age("core", "switch"), age("ap1", "controller")]
    wait_until(lambda: all(is_fresh() for is_fresh in checks), "fresh certificates", 60)
    in_step()


def test_the_role_renews_that_of_a_daemon_that_is_down(lab, age, in_step):
    lab["core"].run("systemctl stop larkpool-switch")
    is_fresh = age("core", "switch")
    run = lab.converge(args=["--limit=core", "--diff"])
    assert run.result("core", "Check the certificate")["diff"]["before"] == "the certificate is due for renewal\n"
    assert is_fresh()
    assert "PRIVATE KEY" not in run.output
    in_step()
