"""Rotating the key while hosts are down, and renewing tokens."""

import base64
import time

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens

MANAGERS = ("cm1", "cm2")
SECRET = "a secret from Vault that is long enough"


def key_files(lab, manager):
    return lab[manager].out("cd /etc/condor/passwords.d && sha256sum POOL*").splitlines()


def test_the_old_key_stays_until_nobody_needs_it(lab, play, accepts, token, unreachable, running_job, tmp_path):
    old = token("ep1")
    play("invite_guest", pool_invite_name="cloud", pool_invite_dir=str(tmp_path))
    with unreachable("cm1", "ep1"):
        run = play("rotate_key", "-vvv", "--diff")
    assert "The old key stays in force for cm1, ep1, cloud.guest.invalid@_guest." in run.output
    assert all(accepts(manager, tokens) for manager in MANAGERS for tokens in (old, token("ap1")))
    key = base64.b64decode(lab["cm2"].out(f"base64 -w0 /etc/condor/passwords.d/{idtokens.key_id(token('ap1'))}"))
    secrets = (base64.b64encode(key).decode(), idtokens.scramble(key).decode(), token("ap1").rpartition(".")[2].strip())
    logs = run.output + "".join(lab[host].out("journalctl --no-pager") for host in ("cm2", "ap1"))
    assert not [secret for secret in secrets if secret in logs]

    play("invite_guest", pool_invite_name="cloud", pool_invite_dir=str(tmp_path))
    assert f"the pool's key is {idtokens.key_name(key)}" in play("rotate_key").output
    assert key_files(lab, "cm1") == key_files(lab, "cm2") and len(key_files(lab, "cm1")) == 2
    for manager in MANAGERS:
        assert not accepts(manager, old)
        assert accepts(manager, token("ep1")) and accepts(manager, (tmp_path / "cloud/tokens.d/token").read_text())
    running_job()


def test_site_mends_those_that_missed_a_forced_change_to_a_vault_key(
    lab, play, accepts, token, unreachable, running_job
):
    old = token("ep1")
    with unreachable("cm2", "ep1"):
        play("rotate_key", pool_signing_key=SECRET, pool_retire_old_key=True)
    assert not accepts("cm1", old) and accepts("cm2", old)
    lab.converge(variables={"pool_signing_key": SECRET})
    assert key_files(lab, "cm1") == key_files(lab, "cm2")
    assert idtokens.key_id(token("ep1")) == idtokens.key_name(idtokens.scramble(SECRET.encode()))
    assert all(accepts(manager, token("ep1")) and not accepts(manager, old) for manager in MANAGERS)
    running_job()
    assert play("rotate_key", pool_signing_key=SECRET).changed == []


def test_tokens_are_renewed_before_they_lapse(lab, play, accepts, token, unreachable):
    claims = {name: idtokens.claims_of(token("ep1"))[name] for name in ("iss", "sub", "scope", "host")}
    key, day = base64.b64decode(lab["cm1"].out("base64 -w0 /etc/condor/passwords.d/POOL")), 86400

    def aged(days):
        return (
            idtokens.mint(key, claims | {"iat": int(time.time()) - days * day}, idtokens.key_name(key), 30 * day) + "\n"
        )

    def days_left():
        return round((idtokens.claims_of(token("ep1"))["exp"] - time.time()) / day)

    assert "exp" not in idtokens.claims_of(token("ep1"))
    assert not accepts("cm1", aged(31))
    lab["ep1"].write("/etc/condor/tokens.d/larkpool-host", aged(20), mode="600")
    with unreachable(*MANAGERS):
        run = lab.converge(args=["--limit=ep1"], variables={"pool_token_lifetime": "30d"})
    assert "ep1 keeps a token that is due" in run.output and days_left() == 10
    play("renew_tokens", pool_token_lifetime="30d")
    assert days_left() == 30 and accepts("cm1", token("ep1"))
    assert play("renew_tokens", pool_token_lifetime="30d").changed == []
