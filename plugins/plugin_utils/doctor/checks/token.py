"""The host's token and keys, and whether the collectors honour it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.idtokens import HOST_TOKEN, KEY_DIR, TOKEN_DIR
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.checks.config import overrides
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import RUN_SITE, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import duration, listed

_NOTICE = 14 * 86400
_REPLACE = f"{RUN_SITE}, which replaces it"


def check_claims(case: Case, settings: dict[str, str], token: dict[str, Any] | None) -> Iterator[Finding]:
    if not (planned := case.brief["claims"]) or case.ails("config.readable"):
        return
    if not token:
        yield Finding("token.missing", f"{TOKEN_DIR / HOST_TOKEN} is missing, or holds no token", _REPLACE)
        return
    now, subject = case.record["time"], f"{settings['FULL_HOSTNAME'].lower()}@{planned['domain']}"
    granted, needed = (set(str(each.get("scope", "")).split()) for each in (token, planned))
    left = token.get("exp", float("inf")) - now
    # A host that has lost a role keeps its token until the jobs of that role have ended.
    losing_role = "DAEMON_LIST" in case.seen.get("service", {}).get("restart_for", ())
    if token.get("iss") != planned["iss"]:
        yield Finding("token.issuer", f"its token is of the issuer {token.get('iss')}, not {planned['iss']}", _REPLACE)
    elif left <= 0:
        yield Finding("token.expired", f"its token expired {duration(left)} ago", _REPLACE)
    elif (early := max(token.get("iat", 0), token.get("nbf", 0)) - now) > 60 and _refusing(case):
        remedy = f"mend the clock of the host that issued it, and {_REPLACE}"
        yield Finding("token.early", f"its token is dated {duration(early)} ahead", remedy)
    elif granted and needed - granted:
        yield Finding("token.scope", f"its token lacks the scope {listed(sorted(needed - granted))}", _REPLACE)
    elif granted != needed and not losing_role:
        excess = listed(sorted(granted - needed)) or "anything"
        yield Finding("token.scope", f"its token allows more than the host needs: {excess}", _REPLACE)
    elif token.get("sub") != subject and not losing_role:
        yield Finding("token.subject", f"its token names {token.get('sub')}, not {subject}", _REPLACE)
    elif left < min(_NOTICE, (left + now - token.get("iat", 0)) / 4):
        yield Finding(
            "token.expiring", f"its token expires in {duration(left)}", "run larkpool.htcondor.renew_tokens", WARNING
        )


def check_accepted(case: Case, collectors: dict[str, Any]) -> Iterator[Finding]:
    if not (refusing := _refusing(case)) or case.ails("token.claims", "token.files", "config.readable"):
        return
    managers = filter(None, map(case.ward.case, refusing))
    ledgers = [Trust.loads(each.seen["trust"]["public"]) for each in managers if "trust" in each.seen]
    if any(ledger.revocation(case.seen["token"]) for ledger in ledgers):
        remedy = "take the host out of the inventory, or run larkpool.htcondor.admit_host"
        yield Finding("token.revoked", "its token is revoked", remedy)
        return
    causes = ("token.files", "token.managers", "clock.control_node")
    if not (refusing := [name for name in refusing if not case.ails(*causes, on=name)]):
        return
    if accepting := [name for name, answer in collectors.items() if answer.get("versions")]:
        cause = f"{listed(refusing)} refuses its token and {listed(accepting)} doesn't, so the managers' keys differ"
        yield Finding("token.key", cause, f"{RUN_SITE} on the managers")
    else:
        cause = f"{listed(refusing)} refuses its token, which is signed with a key that the pool lacks, or is revoked"
        yield Finding("token.key", cause, _REPLACE)


def check_managers(case: Case, trust: dict[str, str]) -> Iterator[Finding]:
    others = filter(None, map(case.ward.case, case.brief["managers"]))
    if not case.ails("token.files") and any(
        each.seen.get("trust", trust)["digest"] != trust["digest"] and not each.ails("token.files") for each in others
    ):
        cause = "the central managers differ in their keys or revocations, as one has missed a change"
        yield Finding("token.managers", cause, f"{RUN_SITE} on the managers, which merges them")


def check_allowed(case: Case, collectors: dict[str, Any]) -> Iterator[Finding]:
    for name, answer in collectors.items():
        if "denied" not in answer or case.ails("token.claims") or case.ails("config.files", on=name):
            continue
        manager = case.ward.case(name)
        rivals = overrides(manager, manager.seen.get("rivals", [])) if manager else ()
        if any("ALLOW_" in each["knob"] or "DENY_" in each["knob"] for each in rivals):
            continue
        knobs = listed(f"ALLOW_{level}" for level in answer["denied"])
        cause = f"{name} knows its token, but *@{case.brief['claims']['domain']} is not in {knobs} there, or is denied"
        remedy = f"on {name}, find the file with `condor_config_val -verbose -dump '(ALLOW|DENY)_'`, and correct it"
        yield Finding("token.not_allowed", cause, remedy)


def check_files(case: Case, secrets: dict[str, bool]) -> Iterator[Finding]:
    if case.ails("config.readable"):
        return
    for path in (str(KEY_DIR / key) for key in case.brief["keys"]):
        if path not in secrets:
            remedy = f"{RUN_SITE} if another host or Vault has the key, and else larkpool.htcondor.restore"
            yield Finding("token.no_key", f"the signing key {path} is missing", remedy)
    if exposed := sorted(path for path, private in secrets.items() if not private):
        cause = f"others than root may read {listed(exposed)}, and HTCondor refuses such a file"
        yield Finding("token.exposed", cause, "give it to root with mode 0600, and replace it if anyone has read it")


def _refusing(case: Case) -> list[str]:
    return [name for name, answer in case.seen.get("collectors", {}).items() if "refused" in answer]
