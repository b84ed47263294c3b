"""Decides, on the control node, what a playbook of the role pool_keys changes. Its result holds the pool's keys."""

from __future__ import annotations

import time
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Invitation, Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import host_tokens, invitations, key_operations
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_action import KeyAction
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import ACCESS_POINTS, EXECUTE_POINTS
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import listed

_OPERATIONS = (
    "renew_tokens",
    "begin_rotation",
    "end_rotation",
    "revoke_host",
    "admit_host",
    "invite_guest",
    "invite_access_point",
    "write_invitation",
)


class ActionModule(KeyAction):
    _requires_connection = False

    def act(self) -> dict[str, Any]:
        _, args = self.validate_argument_spec({"operation": {"required": True, "choices": _OPERATIONS}})
        self.found, self.now = self.survey().require_key(), int(time.time())
        self.inventory = list(self.variables["groups"]["all"])
        return getattr(self, args["operation"])()

    def result(self, trust: Trust, report: str = "", **more: Any) -> dict[str, Any]:
        holders = [*self.found.managers, *self.found.access_points]
        plain = {"end_sessions": False, "evict": [], "remove": [], "incomplete": ""}
        # By the record as it was, so that nothing logs in to a host that is only now admitted.
        barred = {name for name, entry in self.found.trust.revoked.items() if entry.barred}
        trusted = [name for name in (*self.managers, *self.members()) if name.lower() not in barred]
        more["trusted"] = trusted if more.get("end_sessions") else []
        return {**plain, "trust": trust.dumps(), "holders": holders, "report": report, **more}

    def missed(self, concerned: str) -> dict[str, Any]:
        silent = listed(key_operations.untold(self.found, concerned))
        remedy = "when it is back, run site on it and the central managers"
        return {"incomplete": f"{silent} could not be told: {remedy}."} if silent else {}

    def members(self) -> list[str]:
        """The hosts that have a token."""
        groups = self.variables["groups"]
        return sorted({*groups.get(ACCESS_POINTS, ()), *groups.get(EXECUTE_POINTS, ())} - {*self.managers})

    def ads(self) -> dict[str, list[str]]:
        return {machine: at for answer in self.asked() for machine, at in answer.get("machines", {}).items()}

    def renew_tokens(self) -> dict[str, Any]:
        return self.result(self.found.trust)

    def vault_key(self) -> bytes:
        return host_tokens.key_file(self.variables["hostvars"][self.managers[0]].get("pool_signing_key"))

    def begin_rotation(self) -> dict[str, Any]:
        leaked = self.option("pool_retire_old_key")
        return self.result(key_operations.begin_rotation(self.found, self.vault_key(), leaked))

    def end_rotation(self) -> dict[str, Any]:
        trust, force = self.decided(), self.option("pool_retire_old_key")
        is_stale = force and trust.current in self.found.trust.keys
        stale = " That key predates this run: if it may have leaked, put a new secret in pool_signing_key and repeat."
        self.found.trust = trust
        if not trust.rotating:
            more = " To rotate it, put a new secret in pool_signing_key first." if self.vault_key() else ""
            report = f"The pool's only key is {trust.current}.{stale if is_stale else more}"
            return self.result(trust, report, end_sessions=force, holders=self.found.managers if force else [])
        hostvars = self.variables["hostvars"]
        behind = [name for name in self.members() if not trust.revocation({"host": name})]
        behind = [name for name in behind if not hostvars.raw_get(name).get("__pool_keys_token", {}).get("up_to_date")]
        holdouts = listed(key_operations.holdouts(self.found, behind, self.now), 20)
        if holdouts and not force:
            report = (
                f"The rotation is NOT finished. The old key stays in force for {holdouts}. Run this again once those"
                " hosts are back and those outsiders are invited anew, or add -e pool_retire_old_key=true."
            )
            return self.result(trust, report, holders=[])
        mend = f" Cut off until site runs on them, or they are invited anew: {holdouts}." if holdouts else ""
        report = f"The old key is retired, and the pool's key is {trust.current}.{stale * is_stale}"
        report += f" Make a new backup.{mend}"
        return self.result(trust.without_old_keys(), report, end_sessions=force)

    def revoke_host(self) -> dict[str, Any]:
        trust, typed = self.found.trust, key_operations.typed_name(self.option("pool_revoke_host"), "pool_revoke_host")
        if (self.option("pool_revoke_confirm") or "").lower() != typed:
            raise CondorError(f"Nothing was changed. To confirm, type {typed}, or add -e pool_revoke_confirm={typed}.")
        if typed in map(str.lower, self.managers):
            raise CondorError(
                f"{typed} is a central manager, and has the key that signs every token. Take it out of the inventory,"
                " run site, and then run larkpool.htcondor.rotate_key with -e pool_retire_old_key=true."
            )
        name, compromised = (
            key_operations.as_invited(typed, trust, self.inventory),
            self.option("pool_revoke_compromised"),
        )
        hosts = {host: self.plan(host)["security"]["addresses"] for host in (*self.managers, *self.members())}
        key_operations.refuse_alias(name, self.found, hosts, self.ads().get(name, ()))
        asked = self.asked("__pool_keys_departing")
        own: dict[str, Any] = next((answer for answer in asked if "claims" in answer), {})
        if own.get("queued"):
            raise CondorError(
                f"{typed} has {own['queued']} job(s) in its queue, which could never start. Let them end or remove"
                " them, or add -e pool_revoke_compromised=true."
            )
        machines = self.machines(name, own)
        if not machines and name not in map(str.lower, self.inventory):
            what = "in no inventory group, collector or invitation (for a host that is long gone, add -e"
            raise key_operations.unknown(name, self.inventory, f"{what} pool_revoke_machine=FULL_HOSTNAME)")
        report = f"{name} is revoked, with its tokens as {listed(sorted(machines or {name}))}."
        if not machines:
            report += " Nobody could tell its FULL_HOSTNAME: if that differs, run this again with pool_revoke_machine."
        if not own:
            report += " The host itself was left as it is."
        trust = trust.revoke(name, machines or {name})
        evict = list(trust.revoked[name].machines) if compromised else []
        return self.result(trust, report, evict=evict, remove=[own["item"]] if own else [], **self.missed(name))

    def machines(self, name: str, own: dict[str, Any]) -> set[str]:
        told = [str(own["claims"].get("sub", "")).partition("@")[0]] if own else []
        host = next((each for each in self.members() if each.lower() == name), None)
        addresses = self.plan(host)["security"]["addresses"] if host else []
        found = key_operations.machines_of(name, self.found.trust, self.inventory, told, self.ads(), addresses)
        if given := self.option("pool_revoke_machine"):
            machine = key_operations.typed_name(given, "pool_revoke_machine")
            if (rivals := host_tokens.namesakes(machine, self.inventory)) and name not in rivals:
                raise CondorError(f"pool_revoke_machine is the name of another host, {min(rivals)}.")
            found.add(machine)
        return found

    def admit_host(self) -> dict[str, Any]:
        trust, typed = self.found.trust, key_operations.typed_name(self.option("pool_admit_host"), "pool_admit_host")
        name = key_operations.as_invited(typed, trust, self.inventory)
        if name not in trust.revoked:
            raise key_operations.unknown(name, trust.revoked, "not revoked")
        report = f"{name} may have a new token, from site or a new invitation. Its earlier ones stay void."
        return self.result(
            trust.admit(name, self.now), report, end_sessions=trust.revoked[name].barred, **self.missed(name)
        )

    def invite_guest(self) -> dict[str, Any]:
        pool = self.plan(self.managers[0])
        if "guests" not in pool:
            raise CondorError("This pool takes no guests: set pool_guests to true in the inventory, and run site.")
        name = key_operations.typed_name(self.option("pool_invite_name"), "pool_invite_name")
        managers = self.option("pool_invite_managers") or pool["guests"]["managers"]
        offer = invitations.for_guest(name, pool["security"]["issuer"], managers, self.lifetime("24h"), self.now)
        return self.invite(offer)

    def invite_access_point(self) -> dict[str, Any]:
        pool = self.plan(self.managers[0])
        name = key_operations.typed_name(self.option("pool_invite_name"), "pool_invite_name")
        domain = invitations.flock_domain(self.option("pool_invite_from"), pool.get("flocking", {}).get("from", []))
        members = [*self.managers, *self.members()]
        taken = self.ads().keys() - self.found.trust.outsiders()
        if name in taken or name in map(str.lower, members) or name.endswith(host_tokens.GUEST_SUFFIX):
            raise CondorError(f"{name} would pass for a host of this pool: give that access point another host name.")
        return self.invite(
            invitations.for_access_point(name, pool["security"]["issuer"], domain, self.lifetime(), self.now)
        )

    def lifetime(self, default: str | None = None) -> int:
        try:
            return host_tokens.parse_lifetime(self.option("pool_invite_lifetime") or default, 60)
        except ValueError as error:
            raise CondorError(f"pool_invite_lifetime {error}.") from None

    def invite(self, offer: invitations.Offer) -> dict[str, Any]:
        trust, subject = self.found.trust, offer.claims["sub"]
        if barred := trust.revocation({"sub": subject}):
            raise CondorError(f"{barred} is revoked: choose another name, or run larkpool.htcondor.admit_host.")
        token = idtokens.mint(trust.keys[trust.current], offer.claims, trust.current)
        record = Invitation(self.now, offer.claims.get("exp", 0), trust.current)
        directory = self.directory("pool_invite_dir") / offer.name
        return self.result(
            trust.merged(Trust(invited={subject: record})),
            offer.instructions.format(directory=directory),
            directory=str(directory),
            files={**offer.files, offer.token_file: f"{token}\n"},
        )

    def write_invitation(self) -> dict[str, Any]:
        """Only once the managers have recorded it, so that a rotation knows of every token."""
        decision = self.variables["__pool_keys_decision"]
        if not self._task.check_mode:
            invitations.write(decision["directory"], decision["files"])
        return self.result(Trust(), decision["report"], holders=[], changed=True)
