"""The record of keys and revocations, what the playbooks decide, backups, and the plan for outsiders."""

import io
import os
import tarfile

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_state, idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Invitation, Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import backups, invitations, key_operations
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_operations import Survey
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import GUARDS_FILE, plan_inventory
from hypothesis import given, settings
from hypothesis import strategies as st

OLD, NEW = b"o" * 40, b"n" * 40
FIRST = Trust().with_key(OLD)
EP1 = {"sub": "ep1@_execute", "host": "ep1"}

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)


@st.composite
def histories(draw):
    trust = FIRST
    for step, number in draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), max_size=6)):
        name = f"ep{number}"
        if step == 0:
            trust = trust.with_key(name.encode() * 12)
        elif step == 1 and trust.keys:
            trust = trust.without_old_keys()
        elif step == 2:
            trust = trust.revoke(name, [name])
        elif name in trust.revoked:
            trust = trust.admit(name, 100)
    return trust


@seeded
@given(histories(), histories(), histories())
def test_copies_merge_alike_in_any_order_and_survive_the_wire(a, b, c):
    whole = a.merged(b).merged(c)
    assert whole == c.merged(b.merged(a)) == whole.merged(a) == Trust.loads(whole.dumps())
    assert whole.keys.keys().isdisjoint(a.retired | b.retired | c.retired)


@seeded
@given(st.text(max_size=30) | st.sampled_from(["[]", '{"format": 1}', '{"format": 1, "keys": 3}', '{"format": 2}']))
def test_a_damaged_record_is_named(text):
    with pytest.raises(CondorError, match="record of keys"):
        Trust.loads(text)


def test_a_name_from_another_host_cannot_reach_the_configuration():
    with pytest.raises(CondorError):
        Trust.loads(FIRST.revoke("ep1", ["x\ninclude command : id"]).dumps())


def test_admission_leaves_earlier_tokens_void_and_hearsay_admits_nobody():
    barred = FIRST.revoke("ep1", ["ep1"])
    admitted = barred.admit("ep1", 100)
    with pytest.raises(CondorError, match="ep1 is revoked"):
        barred.tokens({"sub": "renamed@_execute", "host": "EP1"})
    assert [admitted.revocation(EP1 | {"iat": time}) for time in (100, 101)] == ["ep1", ""]
    assert barred.with_hearsay(admitted).revocation(EP1) and not barred.revocation({"sub": "ep1@lab.example"})


def test_a_rotation_resumes_and_waits_for_live_outsiders():
    both = FIRST.with_key(NEW)
    assert key_operations.begin_rotation(Survey(both), b"") == both
    assert not key_operations.begin_rotation(Survey(both.without_old_keys(), unfinished=True), b"").rotating
    with pytest.raises(CondorError, match="an earlier key"):
        key_operations.begin_rotation(Survey(both.without_old_keys()), OLD)
    guests = {
        f"{name}@_guest": Invitation(0, lapses, FIRST.current) for name, lapses in [("a", 5), ("b", 20), ("c", 0)]
    }
    assert both.merged(Trust(invited=guests)).outsiders_on_old_keys(10) == ["b@_guest", "c@_guest"]


def test_a_restore_brings_back_no_retired_key_and_keeps_a_rebuilt_managers():
    rotated = FIRST.with_key(NEW).without_old_keys().revoke("ep1", ["ep1"])
    assert key_operations.restored(FIRST, rotated, Survey()) == rotated
    with pytest.raises(CondorError, match="has been retired"):
        key_operations.restored(FIRST, Trust(), Survey(rumoured_retired=rotated.retired))
    files = key_operations.restored(FIRST, Trust().with_key(NEW), Survey()).key_files()
    assert list(files.values()) == [NEW, OLD, OLD]


@pytest.mark.parametrize(
    ("told", "ads", "found"),
    [
        (["node7.example.org"], {}, {"node7.example.org"}),
        (["ep2"], {"ep2": ["10.0.0.1"]}, set()),
        ([], {"ep1.example.org": [], "ep2.example.org": []}, {"ep1.example.org"}),
        ([], {"node7": ["10.0.0.1"]}, {"node7"}),
        ([], {"node7": ["10.0.0.1"], "node8": ["10.0.0.1"]}, set()),
    ],
)
def test_only_the_hosts_own_names_are_revoked(told, ads, found):
    assert key_operations.machines_of("ep1", FIRST, ["EP1", "ep2"], told, ads, ["10.0.0.1"]) == found


@pytest.mark.parametrize(
    ("claims", "lifetime", "due"),
    [({}, 0, False), ({"exp": 99}, 0, True), ({"iat": 0}, 90, True), ({"iat": 9, "exp": 99}, 90, False)],
)
def test_a_token_is_due_when_its_lifetime_differs_or_is_a_third_spent(claims, lifetime, due):
    assert idtokens.is_due(claims, lifetime, 39) == due
    assert idtokens.is_due(claims, lifetime, 40) == (due or bool(lifetime))


@seeded
@given(st.text("ab1.:[]$ \n", max_size=12) | st.ip_addresses().map(str))
def test_a_managers_address_is_refused_or_reads_back_the_same(text):
    try:
        parsed = invitations.parse_manager(text)
    except ValueError:
        return
    assert invitations.parse_manager(parsed) == parsed and not set(parsed) & set("$ \n")


@pytest.fixture
def queue(tmp_path):
    state = condor_state.Queue.__new__(condor_state.Queue)
    state.spool, state.log = tmp_path / "spool", tmp_path / "spool/job_queue.log"
    (state.spool / "1/0").mkdir(parents=True)
    (tmp_path / "stage").mkdir()
    return state


def test_an_archive_has_whole_lines_and_follows_no_link(queue, tmp_path):
    whole = b"101 0.0 Job M\n101 01.-1 Job M\n101 1.0 Job M\n101 1.1 Job M\n102 1.1\n"
    queue.log.write_bytes(whole + b"103 1.0 Torn")
    (queue.spool / "1/0/link").symlink_to("/etc")
    os.mkfifo(queue.spool / "1/0/pipe")
    with (tmp_path / "archive").open("w+b") as file:
        queue.pack(file)
        file.seek(0)
        queue.unpack(file, tmp_path / "stage")
    assert queue.records() == 1 and (tmp_path / "stage/log").read_bytes() == whole
    assert [(path.name, path.is_symlink()) for path in (tmp_path / "stage/1/0").iterdir()] == [("link", True)]


@pytest.mark.parametrize("name", ["../out", "1/../../out", "1/out", "Accountantnew.log"])
def test_an_archive_writes_nothing_outside_the_queue(queue, tmp_path, name):
    link, data = tarfile.TarInfo("1"), io.BytesIO()
    link.type, link.linkname, link.uid, link.gid = tarfile.SYMTYPE, str(tmp_path), os.getuid(), os.getgid()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo(name))
    with pytest.raises(CondorError, match="no place in a spool"):
        queue.unpack(io.BytesIO(data.getvalue()), tmp_path / "stage")
    assert not (tmp_path / "out").exists()


def test_a_backup_is_read_only_whole_by_its_pool_and_with_its_password(tmp_path):
    vault = VaultLib([("default", VaultSecret(b"one"))])
    path = backups.save(tmp_path / "ap", "lab", {"queue": [b"a", b"b"]}, vault)

    def read(pool="lab", vault=vault):
        return b"".join(backups.Backup(tmp_path / "ap", None, pool, vault).pieces("queue"))

    assert read() == b"ab"
    with pytest.raises(CondorError, match="is of the pool"):
        read(pool="other")
    with pytest.raises(CondorError, match="can't be decrypted"):
        read(vault=VaultLib([("default", VaultSecret(b"two"))]))
    (path / "queue.000002").write_bytes(b"c")
    with pytest.raises(CondorError, match="damaged"):
        read()


def plan(**variables):
    groups = {"central_managers": ["cm"], "access_points": ["ap"], "execute_points": ["ep"]}
    return plan_inventory(groups, {name: {"pool_name": "lab", **variables} for name in ("cm", "ap", "ep")})


def target(iss="far", sub="ap@_flock.lab", **more):
    return [{"name": "far", "managers": "cm.far", "token": idtokens.mint(OLD, {"iss": iss, "sub": sub}), **more}]


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"pool_token_lifetime": 90}, "with its unit"),
        ({"pool_token_lifetime": "5m"}, "out of range"),
        ({"pool_flock_to": target(iss="other")}, "is from 'other', not far"),
        ({"pool_flock_to": target(sub="ap@_flock.else")}, "is for another pool"),
        ({"pool_flock_to": target(managers="cm:0")}, "is no host"),
        ({"pool_flock_from": [{"name": "LAB"}]}, "must differ"),
        ({"pool_flock_from": [{"name": "far"}], "pool_shared_homes": True}, "ep runs jobs as their owner"),
    ],
)
def test_bad_input_names_its_cause(variables, said):
    (error,) = plan(**variables).errors
    assert said in str(error)


def test_the_plan_holds_no_token_and_confined_jobs_stay_in():
    flock, policy = target(), [{"action": "keep_inside", "users": ["alice"]}]
    assert flock[0]["token"] not in repr(plan(pool_flock_to=flock).hosts)
    guards = plan(pool_flock_to=flock, pool_guests=True, job_network_policy=policy).hosts["ap"]["files"][GUARDS_FILE]
    assert guards.count('!(member(JOB.User, {"alice@lab"}) =?= true)') == 2
