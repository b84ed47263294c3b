"""The role pool_keys, briefly. The scenario `keys` has the rest."""

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens

TOKEN = "cat /etc/condor/tokens.d/larkpool-host"


def test_a_rotation_gives_each_host_a_token_that_works(lab):
    old = idtokens.key_id(lab["ep1"].out(TOKEN))
    assert "The old key is retired" in lab.playbook("larkpool.htcondor.rotate_key").output
    assert old not in lab["cm1"].out("ls /etc/condor/passwords.d")
    for host in ("ap1", "ep1", "ep2"):
        assert lab[host].ok("_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS condor_status")


def test_a_backup_is_refused_with_nothing_to_encrypt_it(lab, tmp_path):
    run = lab.playbook("larkpool.htcondor.backup", variables={"pool_backup_dir": str(tmp_path)}, check=False)
    assert run.rc and "Give a Vault password" in run.output and not list(tmp_path.iterdir())
