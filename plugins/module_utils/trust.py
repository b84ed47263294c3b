"""Whom a pool trusts: its signing keys, the hosts that it has shut out, and the outsiders that it has let in.

Each manager has a copy. Copies merge in any order to the same result, and no merge brings back a retired key or undoes
a later revocation. So a manager that was down, an interrupted run and an old backup all need the one remedy.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

FORMAT = 1
MAX_REVOKED = 5000
NAME = re.compile(r"[a-z0-9_][a-z0-9_.:-]{0,252}")

_DENIED = ("READ", "ADVERTISE_MASTER", "ADVERTISE_STARTD", "ADVERTISE_SCHEDD")


class Revocation(NamedTuple):
    """The greater of two is the later."""

    serial: int
    barred: bool
    """False once the host is admitted again."""
    void_until: int
    """Tokens issued up to this time stay void even then."""
    machines: tuple[str, ...]


class Invitation(NamedTuple):
    """The last token given to an outsider."""

    issued: int
    lapses: int
    key: str


@dataclass(frozen=True)
class Trust:
    keys: dict[str, bytes] = field(default_factory=dict, repr=False)
    """The live keys, by name."""
    generations: dict[str, int] = field(default_factory=dict)
    """Of every key that the pool has had. A later key has a greater one."""
    retired: frozenset[str] = frozenset()
    revoked: dict[str, Revocation] = field(default_factory=dict)
    """By the name in the inventory or the invitation."""
    invited: dict[str, Invitation] = field(default_factory=dict)
    """By the token's subject."""

    @property
    def newest_first(self) -> list[str]:
        return sorted(self.keys, key=lambda name: (self.generations[name], name), reverse=True)

    @property
    def current(self) -> str:
        return self.newest_first[0]

    @property
    def rotating(self) -> bool:
        return len(self.keys) > 1

    def with_key(self, key: bytes, *, oldest: bool = False) -> Trust:
        name, known = idtokens.key_name(key), self.generations.values()
        generation = min(known, default=1) - 1 if oldest else max(known, default=-1) + 1
        return self.merged(Trust({name: key}, {name: self.generations.get(name, generation)}))

    def without_old_keys(self) -> Trust:
        return self.merged(Trust(retired=frozenset(self.newest_first[1:])))

    def is_stranger(self, other: Trust) -> bool:
        """Whether the two have keys with no common past, as those of two pools have."""
        return bool(self.keys and other.keys) and self.generations.keys().isdisjoint(other.generations)

    def merged(self, other: Trust) -> Trust:
        retired = self.retired | other.retired
        return Trust(
            {name: key for name, key in {**self.keys, **other.keys}.items() if name not in retired},
            _greatest(self.generations, other.generations),
            retired,
            _greatest(self.revoked, other.revoked),
            _greatest(self.invited, other.invited),
        )

    def with_hearsay(self, other: Trust) -> Trust:
        """With what an access point remembers. It is less trusted than a manager, so it can only shut hosts out."""
        news = {name: entry for name, entry in other.revoked.items() if entry.barred or name not in self.revoked}
        return self.merged(Trust(revoked=news))

    def revoke(self, name: str, machines: Iterable[str]) -> Trust:
        old = self.revoked.get(name, Revocation(0, False, 0, ()))
        new = Revocation(old.serial + 1, True, old.void_until, tuple(sorted({*old.machines, *machines})))
        if name not in self.revoked and len(self.revoked) >= MAX_REVOKED:
            raise CondorError(f"{MAX_REVOKED} names have been revoked, which is the limit")
        return self if new[1:] == old[1:] else self.merged(Trust(revoked={name: new}))

    def admit(self, name: str, now: int) -> Trust:
        old = self.revoked[name]
        new = Revocation(old.serial + 1, False, now, old.machines)
        return self.merged(Trust(revoked={name: new})) if old.barred else self

    def revocation(self, claims: Mapping[str, Any]) -> str:
        """The name under which a token is revoked, if it is. One without ``iat`` counts as yet to be issued."""
        machine, _, domain = str(claims.get("sub", "")).lower().partition("@")
        for name, entry in self.revoked.items():
            meant = str(claims.get("host", "")).lower() == name or (domain[:1] == "_" and machine in entry.machines)
            if meant and (entry.barred or ("iat" in claims and claims["iat"] <= entry.void_until)):
                return name
        return ""

    def tokens(self, claims: Mapping[str, Any], lifetime: int = 0) -> str:
        """A token file. It has a token for each key file, so that a manager that has missed a change accepts one."""
        if name := self.revocation(claims):
            raise CondorError(f"{name} is revoked: take it out of the inventory, or run larkpool.htcondor.admit_host")
        return "".join(f"{idtokens.mint(key, claims, kid, lifetime)}\n" for kid, key in self.key_files().items())

    def key_files(self) -> dict[str, bytes]:
        """A collector that misses POOL makes one. So it stays, as the oldest key, for the tokens that name it."""
        files = {name: self.keys[name] for name in self.newest_first}
        return {**files, idtokens.POOL_KEY: self.keys[self.newest_first[-1]]} if files else {}

    def outsiders(self) -> set[str]:
        return {subject.partition("@")[0] for subject in self.invited}

    def outsiders_on_old_keys(self, now: float) -> list[str]:
        return sorted(
            subject
            for subject, token in self.invited.items()
            if token.key in self.newest_first[1:]
            and not 0 < token.lapses <= now
            and not self.revocation({"sub": subject, "iat": token.issued})
        )

    def barred_machines(self) -> list[str]:
        return sorted({machine for entry in self.revoked.values() if entry.barred for machine in entry.machines})

    def config(self) -> str:
        """What makes HTCondor enforce the revocations."""
        if not self.revoked:
            return ""
        clauses = []
        for name, entry in sorted(self.revoked.items()):
            machine = f'member(splitUserName(sub)[0], {name_list(entry.machines)}) && regexp("@_", sub)'
            when = "" if entry.barred else f" && (iat ?: 0) <= {entry.void_until}"
            clauses.append(f'((host ?: "") == "{name}" || {machine}){when}')
        any_of = f"member(true, {{{', '.join(clauses)}}})"
        knobs = {"SEC_TOKEN_REVOCATION_EXPR": f"($(SEC_TOKEN_REVOCATION_EXPR:false)) || {any_of}"}
        if barred := self.barred_machines():
            # The expression is read when a session begins. These are read at each command, on old sessions too.
            identities = " ".join(f"{machine}@_*" for machine in barred)
            knobs.update({f"DENY_{level}": f"$(DENY_{level}) {identities}" for level in _DENIED})
            # A schedd would go on sending jobs to a slot that it has claimed, and asks no manager first.
            spared = f"member(SLOT.Machine, {name_list(barred)}) =!= true"
            knobs["START_VANILLA_UNIVERSE"] = f"($(START_VANILLA_UNIVERSE:true)) && {spared}"
        return "".join(f"{knob} = {value}\n" for knob, value in knobs.items())

    def public(self) -> Trust:
        return replace(self, keys={})

    def digest(self) -> str:
        return hashlib.sha256(f"{sorted(self.keys)}{self.public().dumps()}".encode()).hexdigest()[:16]

    def dumps(self) -> str:
        keys = {name: base64.b64encode(key).decode() for name, key in self.keys.items()}
        content = {**asdict(self), "keys": keys, "retired": sorted(self.retired), "format": FORMAT}
        return json.dumps(content, sort_keys=True)

    @classmethod
    def loads(cls, text: str | bytes) -> Trust:
        """Checks each name, since they go into HTCondor's configuration."""
        try:
            content = json.loads(text)
            if content["format"] != FORMAT:
                raise CondorError("the record of keys and revocations is of a later Larkpool: upgrade this one")
            keys = {idtokens.key_name(key): key for key in map(base64.b64decode, content["keys"].values())}
            generations = {str(name): int(number) for name, number in content["generations"].items()}
            revoked = {
                _name(name): Revocation(int(serial), bool(barred), int(until), tuple(map(_name, machines)))
                for name, (serial, barred, until, machines) in content["revoked"].items()
            }
            invited = {
                str(subject): Invitation(int(issued), int(lapses), str(key))
                for subject, (issued, lapses, key) in content["invited"].items()
            }
            retired = frozenset(map(str, content["retired"]))
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            raise CondorError("the record of keys and revocations is damaged") from None
        return cls(keys, {**dict.fromkeys(keys, 0), **generations}, retired, revoked, invited)


def strangers(one: str, other: str) -> str:
    return (
        f"The keys of the central manager {one} are unrelated to those of {other}. On the one that has not signed the"
        f" hosts' tokens, stop HTCondor and move {idtokens.KEY_DIR}/{idtokens.POOL_KEY}* away. Then run site."
    )


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError(text)
    return text


def name_list(names: Iterable[str]) -> str:
    return "{" + ", ".join(f'"{name}"' for name in names) + "}"


def _greatest(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    return {**one, **{name: max(value, one.get(name, value)) for name, value in other.items()}}
