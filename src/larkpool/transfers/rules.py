"""Which queue a user's files get."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import is_within


class File(NamedTuple):
    path: str
    """As exported, with no link or ``..`` in it."""
    direction: str
    doubt: str = ""
    """Why the path may not be the directory that the data belongs to."""


class Verdict(NamedTuple):
    queue: str
    project: str
    why: str


class Rules:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._rules, self._projects = settings["rules"], settings["projects"]
        self._speed = {queue: place for place, queue in enumerate(settings["slowest_first"])}
        self.directories = sorted({rule["directory"] for rule in self._rules if rule["directory"]})
        self._for_file = functools.lru_cache(16384)(self._judge)

    def choose(self, user: str, files: Iterable[File]) -> tuple[File, Verdict]:
        """Files that share connections get the slowest of their queues, or an idle file would speed up the others.

        Of several files in that queue, the first is named.
        """
        verdicts = {file: self._for_file(user, file) for file in files}
        file = min(verdicts, key=lambda each: self._speed_of(verdicts[each]))
        verdict = verdicts[file]
        if any(other.queue != verdict.queue for other in verdicts.values()):
            verdict = verdict._replace(why=f"{verdict.why}; the slowest queue of the files on these connections")
        return file, verdict

    def _speed_of(self, verdict: Verdict) -> int:
        return self._speed.get(verdict.queue, -1)

    def _judge(self, user: str, file: File) -> Verdict:
        own = self._first_match(user, file.path)
        if not file.doubt:
            return own
        slowest = min([own, *(self._first_match(user, path) for path in (*self.directories, "/"))], key=self._speed_of)
        if slowest.queue == own.queue:
            return own
        return slowest._replace(why=f"the file {file.doubt}, so it gets the slowest queue that it could: {slowest.why}")

    def _first_match(self, user: str, path: str) -> Verdict:
        projects = self._projects.get(user, [])
        first = projects[0] if projects else ""
        for number, rule in enumerate(self._rules, 1):
            if (
                rule["user"] in (None, user)
                and rule["project"] in (None, *projects)
                and (not rule["directory"] or is_within(path, rule["directory"]))
            ):
                terms = ", ".join(f"{key} {rule[key]}" for key in ("project", "user", "directory") if rule[key])
                project = rule["queue"] if rule["queue"] in projects else rule["project"] or first
                return Verdict(rule["queue"], project, f"rule {number} ({terms or 'every transfer'})")
        why = f"no rule matches, and {first} is the user's first project" if first else "no rule and no project matches"
        return Verdict(first, first, why)
