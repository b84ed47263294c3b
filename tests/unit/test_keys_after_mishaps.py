"""Leaks, rebuilt hosts, hosts that were down, and names that are mistyped."""

from types import SimpleNamespace

import pytest
from ansible_collections.larkpool.htcondor.plugins.action import pool_decision, pool_host
from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_state, idtokens, outside_claims
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Invitation, Trust
from ansible_collections.larkpool.htcondor.plugins.modules import pool_token
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import key_operations
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import key_file
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_operations import Survey
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory

SECRET = "n" * 40
FIRST = Trust().with_key(b"o" * 40)
BOTH = FIRST.with_key(key_file(SECRET))
DONE = BOTH.without_old_keys()
GROUPS = {"central_managers": ["cm"], "access_points": ["ap1", "ap2"], "execute_points": ["ep1"]}
HOSTS = {"cm": ["10.0.0.1"], "ap1": ["10.0.0.2"], "ap2": [], "ep1": []}


def answers(**copies):
    """None stands for a host that is down."""
    return {name: {"secret": copy.dumps()} if copy else {"msg": "down"} for name, copy in copies.items()}


def survey(**copies):
    return Survey.of(answers(**copies), ["cm"])


def decide(operation, found, ads=None, vault=None, **options):
    class Variables(dict):
        raw_get = dict.get

    class Decision(pool_decision.ActionModule):
        def __init__(self):
            self.found, self.now, self.inventory, self.managers = found, 10, [*HOSTS], ["cm"]
            each = {"pool_signing_key": vault, "__pool_keys_token": {"up_to_date": True}}
            self.variables = {"groups": GROUPS, "hostvars": Variables.fromkeys(HOSTS, each)}
            self.option, self.ads, self.asked = options.get, lambda: ads or {}, lambda register: []
            self.plan = lambda host: {"security": {"addresses": HOSTS[host]}}

    decision = Decision()
    if operation == "end_rotation":
        decision.variables["__pool_keys_decision"] = decision.begin_rotation()
    return getattr(decision, operation)()


def revoke(name, found, **more):
    return decide("revoke_host", found, pool_revoke_host=name, pool_revoke_confirm=name, **more)


def test_a_leak_during_a_rotation_retires_both_keys():
    result = decide("end_rotation", survey(cm=BOTH), pool_retire_old_key=True)
    trust = Trust.loads(result["trust"])
    assert trust.retired == BOTH.keys.keys() and len(trust.keys) == 1 and "predates" not in result["report"]


@pytest.mark.parametrize(("before", "is_stale"), [(FIRST, False), (BOTH, True), (DONE, True)])
def test_a_vault_key_that_may_have_leaked_too_is_named(before, is_stale):
    result = decide("end_rotation", survey(cm=before), vault=SECRET, pool_retire_old_key=True)
    assert ("predates this run" in result["report"]) == is_stale


def test_access_points_keep_a_retired_key_from_coming_back_and_take_no_live_one():
    assert key_operations.restored(BOTH, Trust(), survey(cm=Trust(), ap1=DONE.public())).keys == DONE.keys
    rebuilt = Trust().with_key(key_file(SECRET))
    assert key_operations.restored(FIRST, rebuilt, survey(cm=rebuilt, ap1=DONE.public())).keys == DONE.keys
    assert key_operations.restored(FIRST, BOTH, survey(cm=BOTH, ap1=DONE.public())).keys == BOTH.keys


def test_an_invitation_that_only_an_access_point_remembers_holds_a_rotation_up():
    old, new = (Trust(invited={"x@_flock.far": Invitation(at, 0, key)}) for at, key in enumerate(BOTH.keys))
    found = survey(cm=BOTH, ap1=old)
    assert key_operations.holdouts(found, [], 10) == ["x@_flock.far"] and not found.trust.invited
    assert key_operations.holdouts(survey(cm=BOTH.merged(new), ap1=old), [], 10) == []
    assert key_operations.holdouts(survey(cm=BOTH.merged(old), ap1=new), [], 10) == ["x@_flock.far"]


@pytest.mark.parametrize(("typed", "meant"), [("ap1.example.org", "ap1"), ("cm.example.org", "cm"), ("login", "ap1")])
def test_a_host_is_revoked_only_by_its_name_in_the_inventory(typed, meant):
    with pytest.raises(CondorError, match=rf"Did you mean {meant}\?"):
        revoke(typed, survey(cm=FIRST), ads={typed: HOSTS[meant]})


def test_an_outsider_may_share_a_hosts_short_name():
    invited = FIRST.merged(Trust(invited={"ap1.far@_flock.far": Invitation(0, 0, FIRST.current)}))
    assert Trust.loads(revoke("ap1.far", survey(cm=invited))["trust"]).barred_machines() == ["ap1.far"]


def test_an_access_point_that_misses_a_revocation_is_named():
    assert revoke("ep1", survey(cm=FIRST, ap1=None, ap2=Trust()))["incomplete"].startswith("ap1 could not be told")
    assert revoke("ap1", survey(cm=FIRST, ap1=None, ap2=Trust()))["incomplete"] == ""


def host_action(**security):
    action = pool_host.ActionModule.__new__(pool_host.ActionModule)
    action._name, action._plan = "host", {"security": security}
    return action


def test_a_rebuilt_manager_saves_no_record_until_an_access_point_answers(monkeypatch):
    warnings, previous = [], {"digest": "", "can_wait": True}
    monkeypatch.setattr(pool_host, "Display", lambda: SimpleNamespace(warning=warnings.append))
    action = host_action(issuers=[], first_manager=True, keys=["POOL"])
    assert action._trust(previous, answers(ap1=None, ap2=Trust()), []) == {"trust": Trust().dumps()} and not warnings
    assert action._trust(previous, answers(ap1=None), []) == {"needs": ""} and len(warnings) == 1
    assert action._trust(previous | {"can_wait": False}, answers(ap1=None), [])["trust"] is None


def test_a_new_access_point_gets_the_revocations_with_its_token():
    ledger = FIRST.revoke("ep1", ["ep1"]).public()
    signed = [{"secret": "t", "generation": 0, "ledger": each.dumps()} for each in (Trust(), ledger)]
    assert host_action(keys=["AP"])._token({}, signed, [], True) == {"token": "t", "trust": ledger.dumps()}
    assert host_action(keys=[])._token({}, signed, [], True) == {"token": "t"}


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(condor_state, "_knob", lambda daemon, name: str(tmp_path / name))
    return tmp_path / "JOB_QUEUE_LOG"


def test_a_queue_that_has_drained_is_in_use(log):
    assert not condor_state.Queue().in_use()
    log.write_text("101 1.0 Job M\n102 1.0\n")
    assert "empty queue" in condor_state.Queue().in_use()


def test_a_shared_queue_needs_only_the_host_that_runs_it(log, monkeypatch):
    def no_schedd():
        raise CondorError("the daemon is not running")

    log.write_text("101 1.0 Job M\n")
    for is_standby, jobs in (lambda: True, 0), (lambda: False, 1), (no_schedd, 1):
        monkeypatch.setattr(pool_token, "is_standby", is_standby)
        assert pool_token.queued() == jobs


FLOCK = [{"name": "far", "managers": "cm.far", "token": idtokens.mint(b"k", {"iss": "far", "sub": "ap@_flock.lab"})}]


@pytest.mark.parametrize(
    ("opened", "clause"),
    [({"pool_guests": True}, outside_claims.NO_GUEST), ({"pool_flock_to": FLOCK}, outside_claims.OWN_DOMAIN)],
)
def test_a_way_out_that_is_turned_off_stays_closed(tmp_path, opened, clause):
    def converge(**variables):
        planned = plan_inventory(GROUPS, {name: {"pool_name": "lab", **variables} for name in HOSTS})
        files = planned.hosts["ap1"]["files"]
        closing = outside_claims.closing_files(files, tmp_path)
        for path in tmp_path.iterdir():
            path.unlink()
        for name, text in (files | closing).items():
            (tmp_path / name).write_text(text)
        return list(closing.values())

    assert converge() == converge(**opened) == []
    (closed,) = converge()
    assert clause in closed and converge() == [closed] and converge(**opened) == []
