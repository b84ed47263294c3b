"""Runs condor_had only on a manager that is fit to negotiate.

HAD elects by the order of its list alone, and the winner's accountant is copied over all others. So a manager that is
new, rebuilt or back from an outage would undo the pool's priorities. This guard first takes the newest accountant that
any manager has, and takes a manager that is cut off out of the election until it has done so again.
"""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import (
    Guard,
    ask,
    at_once,
    give_to_condor,
    knob,
    read_regular,
    words,
)

REPLACED_SUFFIX = ".replaced"

_ANSWER_SECONDS = 4
# Both are less than the 20 s that a standby takes at least to be elected.
_CUT_OFF_SECONDS = 10
_ASLEEP_SECONDS = 18
# Managers that are converged together disagree for a moment.
_DISOWNED_SECONDS = 10
_WITNESSES = 5
_MEMBER = re.compile(r".+:\d+")
_UPDATED = re.compile(rb"^103 Accountant\. LastUpdateTime (\d+)$", re.M)


def age_mark(accountant: bytes) -> int:
    """When a negotiator last updated this accountant, or 0 if none ever has."""
    return max(map(int, _UPDATED.findall(accountant)), default=0)


def newer(own: bytes, others: Mapping[str, bytes]) -> str | None:
    """Whose accountant should replace this manager's."""
    marks = {peer: age_mark(accountant) for peer, accountant in others.items()}
    best = max(marks, key=marks.__getitem__, default=None)
    return best if best is not None and marks[best] > age_mark(own) else None


def _disowning(peers: Mapping[str, list[list[str]] | None], me: str) -> dict[str, set[str]]:
    """The peers that may negotiate and don't list this manager, each with those that it does list."""
    return {
        peer: set(filter(_MEMBER.fullmatch, settings[1]))
        for peer, settings in peers.items()
        if settings and "NEGOTIATOR" in settings[0] and me.upper() not in settings[1]
    }


def _settings(address: str) -> list[list[str]] | None:
    """The daemons and the HAD members of the daemon at an address, if it answers."""
    names = ("DAEMON_LIST", "LARKPOOL_HAD_MEMBERS")
    answer = ask("condor_config_val", "-address", address, *names, seconds=_ANSWER_SECONDS)
    return (
        None
        if answer is None
        else [re.split(r"[,\s]+", line) for line in answer.decode(errors="replace").upper().splitlines()]
    )


def _collector(peer: str) -> str:
    # The collector answers at a manager's bare address, and reads the same files as its master.
    return f"<{peer}>"


def _fetch(peer: str) -> bytes | None:
    return ask("condor_fetchlog", "-collector", peer, "ACCOUNTANT", seconds=60)


def _is_heard() -> bool:
    """Whether any of the hosts that reported last answers. With no way to tell, it is taken that one would."""
    others = f'member(MyType, {{"DaemonMaster", "Scheduler"}}) && Machine != "{knob("FULL_HOSTNAME")}"'
    query = ["-pool", knob("LARKPOOL_HAD_SELF"), "-any", "-constraint", others, "-af", "LastHeardFrom", "MyAddress"]
    if (listing := ask("condor_status", *query, seconds=_ANSWER_SECONDS)) is None:
        return True
    latest = [row.split()[-1] for row in sorted(listing.decode(errors="replace").splitlines(), reverse=True) if row]
    # A host's broker may be on the manager that is dead, so hosts without one are asked too.
    direct = [address for address in latest if "CCBID=" not in address]
    return any(at_once(_settings, [*latest[:_WITNESSES], *direct[:_WITNESSES]]).values())


def _is_a_pool_by_itself() -> bool:
    return {"SCHEDD", "STARTD"} <= {*map(str.upper, words("DAEMON_LIST"))}


def _replace(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".larkpool-", delete=False) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        give_to_condor(file.fileno())
    os.replace(file.name, path)


def _begin_version() -> None:
    """Replication skips a copy whose counter is lower, unless it is of another line. So each start begins one."""
    _replace(Path(knob("SPOOL"), "Version"), f"{random.randrange(1, 2**31)}\n0".encode())
    # This master's replication daemon would exit on finding the file changed behind its back.
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            pid, name, _, parent, *_ = stat.read_bytes().split()
            if name == b"(condor_replicat)" and int(parent) == os.getppid():
                os.kill(int(pid), signal.SIGHUP)


class HadGuard(Guard):
    def __init__(self) -> None:
        super().__init__("HAD")
        self._heard = self._looked = self._listed = time.time()

    def _peers(self) -> dict[str, list[list[str]] | None]:
        return at_once(lambda peer: _settings(_collector(peer)), words("LARKPOOL_HAD_PEERS"))

    def obstacle(self) -> str:
        if not (me := knob("LARKPOOL_HAD_SELF")):
            self.resign("this manager is no longer one of several that may negotiate")
        peers = self._peers()
        if not any(peers.values()) and not _is_a_pool_by_itself():
            if not _is_heard():
                return "no other host of the pool answers"
            peers = self._peers()  # the network may have come back in between
        if disowning := _disowning(peers, me):
            return (
                f"the manager at {min(disowning)} negotiates and doesn't know this one yet: run site there or, if this"
                " one has left the inventory, stop HTCondor here"
            )
        answering = [peer for peer, settings in peers.items() if settings]
        fetched = at_once(_fetch, [peer for peer in answering if "NEGOTIATOR" in (peers[peer] or [[]])[0]])
        for peer, accountant in fetched.items():
            if accountant is None:
                return f"the manager at {peer} doesn't hand over its accountant: see its CollectorLog"
        path = Path(knob("ACCOUNTANT_LOG"))
        own = read_regular(path) if path.exists() else b""
        if source := newer(own, {peer: accountant or b"" for peer, accountant in fetched.items()}):
            if age_mark(own):
                _replace(path.with_name(path.name + REPLACED_SUFFIX), own)
            _replace(path, fetched[source] or b"")
            self.log(f"took the accountant of {source}")
        elif not age_mark(own) and (silent := [peer for peer in peers if peer not in answering]):
            return (
                f"this manager has no accountant, and the one at {silent[0]}, which may have the pool's, doesn't"
                " answer: start it or, if it is lost, set pool_negotiator: false for it"
            )
        _begin_version()
        return ""

    def take_turn(self) -> None:
        """Two HADs that call each other at the same instant both give up, round after round, and both lead."""
        members, me = words("LARKPOOL_HAD_MEMBERS"), knob("LARKPOOL_HAD_SELF")
        turn = 2 * int(knob("HAD_CONNECTION_TIMEOUT"))
        time.sleep((members.index(me) * turn - time.time()) % (len(members) * turn + 1))
        self._heard = self._looked = self._listed = time.time()

    def _successor(self, peers: Mapping[str, list[list[str]] | None]) -> str:
        """A peer that has gone on without this manager for a while."""
        disowning = _disowning(peers, knob("LARKPOOL_HAD_SELF"))
        # While all managers change their addresses, each disowns the other, and one of them must go on.
        members = {*map(str.upper, words("LARKPOOL_HAD_MEMBERS"))} if disowning else set()
        found = [peer for peer, listed in disowning.items() if not listed or listed & members]
        if not found:
            self._listed = time.time()
        return found[0] if found and time.time() - self._listed > _DISOWNED_SECONDS else ""

    def danger(self) -> str:
        time.sleep(2)
        slept = time.time() - self._looked > _ASLEEP_SECONDS
        peers = self._peers()
        if successor := self._successor(peers):
            return f"the manager at {successor} negotiates and doesn't list this one"
        with_peers = any(peers.values())
        if with_peers or _is_a_pool_by_itself() or _is_heard():
            self._heard = time.time()
        self._looked = time.time()
        if slept and with_peers:
            return "this host stood still for long enough that another may have taken over"
        return "no other host of the pool answers" if self._looked - self._heard > _CUT_OFF_SECONDS else ""


def main() -> None:
    guard = HadGuard()
    guard.wait(guard.obstacle)
    guard.take_turn()
    guard.become("condor_had", guard.danger, signal.SIGQUIT)
