"""The authority's key, on a controller that is set up anew."""

import pytest

from larkpool.lab import wait_until

KEY = "/etc/larkpool/authority/key.pem"


@pytest.fixture(scope="module")
def vault_key(lab):
    return lab["ap1"].out("openssl genpkey -algorithm RSA")


def converge(lab, key, *args, **options):
    variables = {"sdn_controller_ca_key": key, "sdn_switch_enabled": False}
    return lab.converge(variables=variables, args=["--limit=cm1,ep2", "--diff", "-vvv", *args], **options)


def test_a_key_from_the_vault_never_replaces_the_one_in_place(lab, vault_key):
    before = lab["cm1"].out(f"cat {KEY}")
    run = converge(lab, vault_key, check=False)
    assert "the authority has two keys" in run.result("cm1")["msg"]
    assert lab["cm1"].out(f"cat {KEY}") == before


def test_with_a_new_authority_one_run_gives_every_host_a_new_certificate(lab, vault_key, info):
    lab["cm1"].run("rm -r /etc/larkpool/authority")
    assert converge(lab, vault_key, "--check").changed
    assert not lab["cm1"].ok(f"test -e {KEY}")
    run = converge(lab, vault_key.replace("\n", "\r\n"))
    assert vault_key.splitlines()[1] not in run.output
    wait_until(lambda: info()["hosts_reporting"] == 1, "the agent to report")
