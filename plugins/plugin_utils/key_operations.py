"""What each playbook makes of the managers' copies of the pool's `Trust`. Pure; a CondorError says why it can't."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import NAME, Trust, strangers
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import GUEST_SUFFIX, namesakes
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import nearest


@dataclass
class Survey:
    """What the managers and access points answered."""

    trust: Trust = field(default_factory=Trust)
    managers: list[str] = field(default_factory=list)
    """Those that answered, and have a key."""
    access_points: list[str] = field(default_factory=list)
    silent_managers: dict[str, str] = field(default_factory=dict)
    """With the cause."""
    silent_access_points: list[str] = field(default_factory=list)
    unfinished: bool = False
    """Some manager has two keys."""
    rumoured_retired: frozenset[str] = frozenset()
    rumoured_invited: Trust = field(default_factory=Trust)
    """The invitations that access points remember. They can hold a rotation up, and never enter the record."""

    @classmethod
    def of(cls, answers: Mapping[str, Mapping[str, Any]], managers: Collection[str]) -> Survey:
        survey = cls()
        for name, answer in sorted(answers.items(), key=lambda item: item[0] not in managers):
            if "secret" not in answer:
                if name in managers:
                    survey.silent_managers[name] = str(answer.get("msg"))
                else:
                    survey.silent_access_points.append(name)
                continue
            copy = Trust.loads(answer["secret"])
            if name not in managers:
                survey.access_points.append(name)
                survey.trust = survey.trust.with_hearsay(copy)
                survey.rumoured_retired |= copy.retired
                survey.rumoured_invited = survey.rumoured_invited.merged(Trust(invited=copy.invited))
                continue
            if survey.trust.is_stranger(copy):
                raise CondorError(strangers(name, survey.managers[0]))
            survey.trust = survey.trust.merged(copy)
            survey.managers += [name] if copy.keys else []
            survey.unfinished |= copy.rotating
        return survey

    def require_key(self) -> Survey:
        if not self.trust.keys:
            causes = "; ".join(f"{name} can't be asked: {cause}" for name, cause in self.silent_managers.items())
            raise CondorError(f"No central manager has the pool's key ({causes or 'run site or restore first'}).")
        return self


def begin_rotation(survey: Survey, given: bytes, leaked: bool = False) -> Trust:
    """With a new key, unless a rotation is under way or, with the key ``given`` from Vault, is done.

    A leak takes both keys of a rotation, so then it never resumes.
    """
    trust = survey.trust
    if not given:
        resumes = (trust.rotating or survey.unfinished) and not leaked
        return trust if resumes else trust.with_key(idtokens.new_key())
    name = idtokens.key_name(given)
    if name != trust.current and (name in trust.generations or name in trust.retired):
        raise CondorError("pool_signing_key is an earlier key of this pool: set it to the newest, or to a new one.")
    return trust.with_key(given)


def holdouts(survey: Survey, hosts: Iterable[str], now: float) -> list[str]:
    """Who would be cut off with the old key, given the ``hosts`` that have no new token."""
    records = survey.trust, survey.trust.merged(survey.rumoured_invited)
    outsiders = {subject for record in records for subject in record.outsiders_on_old_keys(now)}
    return [*survey.silent_managers, *hosts, *sorted(outsiders)]


def untold(survey: Survey, concerned: str) -> list[str]:
    """Who misses a change that is about the host ``concerned``, and should have it."""
    others = [name for name in survey.silent_access_points if name.lower() != concerned]
    return [*survey.silent_managers, *(name for name in others if not survey.trust.revocation({"host": name}))]


def refuse_alias(name: str, survey: Survey, hosts: Mapping[str, Collection[str]], seen_at: Collection[str]) -> None:
    """The guards of a revocation go by the inventory's name. ``hosts`` has the addresses of each of the pool's."""
    if name in map(str.lower, hosts) or name in survey.trust.merged(survey.rumoured_invited).outsiders():
        return
    if meant := namesakes(name, hosts) or {host for host, own in hosts.items() if not set(own).isdisjoint(seen_at)}:
        raise CondorError(f"Nothing was changed, as {name} is not the inventory's name. Did you mean {min(meant)}?")


def typed_name(typed: str | None, variable: str) -> str:
    name = (typed or "").lower()
    if not NAME.fullmatch(name):
        raise CondorError(
            f"Give a host's name with -e {variable}=NAME." + (f" {typed!r:.80} is none." if typed else "")
        )
    return name


def machines_of(
    name: str,
    trust: Trust,
    inventory: Collection[str],
    told: Iterable[str],
    ads: Mapping[str, Sequence[str]],
    addresses: Collection[str],
) -> set[str]:
    """The names under which ``name`` has had tokens. Never another host's, whatever it has ``told``.

    ``ads`` has the addresses of each machine in the collectors, and ``addresses`` are the host's own.
    """
    names = {name, *map(str.lower, inventory)}

    def owners(machine: str) -> set[str]:
        return namesakes(machine, names)

    outsiders = trust.outsiders()
    found = {machine for machine in told if NAME.fullmatch(machine) and owners(machine) <= {name}} - outsiders
    short = name.partition(".")[0]
    alike = {machine for machine in ads.keys() - outsiders if machine.partition(".")[0] == short}
    found |= {machine for machine in alike if owners(machine) == {name}}
    found |= {name} & outsiders
    found |= {*trust.revoked[name].machines} if name in trust.revoked else set()
    at_its_address = [machine for machine in ads.keys() - outsiders if not set(ads[machine]).isdisjoint(addresses)]
    if not found and len(at_its_address) == 1 and not owners(at_its_address[0]):
        found = {*at_its_address}
    return found


def as_invited(name: str, trust: Trust, inventory: Collection[str]) -> str:
    """A guest may be named as it was invited, or as it appears in the collector."""
    guest = name + GUEST_SUFFIX
    return guest if guest in trust.outsiders() and name not in map(str.lower, inventory) else name


def unknown(name: str, known: Iterable[str], what: str) -> CondorError:
    meant = nearest(name, known)
    return CondorError(f"{name} is {what}." + (f" Did you mean {meant}?" if meant else ""))


def restored(saved: Trust, live: Trust, survey: Survey) -> Trust:
    """A manager's copy after a restore. What has been retired or revoked since the backup stays so."""
    live = live.merged(survey.trust)
    # An access point's word keeps a key from coming back, and takes none from a manager.
    retired = Trust(retired=survey.rumoured_retired.difference(live.keys))
    if saved.is_stranger(live):
        # The manager was rebuilt with a new key, which may have signed tokens by now. That one stays, as the newer.
        for name in saved.newest_first:
            live = live.with_key(saved.keys[name], oldest=True)
        saved = replace(saved, generations={})
    trust = live.merged(saved).merged(retired)
    if not trust.keys.keys() - survey.rumoured_retired:
        raise CondorError(
            "The backup's key has been retired since. Restore a later backup, or leave keys out of pool_backup_parts:"
            " site then makes a new key, and gives each host a new token."
        )
    return trust
