"""What a topic sees (`Host`, `Site`) and what it gives back (`Part`, `Problem`).

A topic is a module in ``topics/``, found by its being there::

    FILE = "50-larkpool-example.conf"                # where its knobs go in config.d
    GROUPS = (TRANSFER_SERVERS,)                     # optional: whose hosts it plans, if not the pool's

    def plan(host: Host, site: Site) -> Part | None  # for each host; None when it has nothing to say
    def check(site: Site) -> Iterable[Problem]       # optional: once, across hosts

Both are pure, and ``plan`` never loops over the site's hosts except through `Site.once`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

T = TypeVar("T")

CENTRAL_MANAGERS = "central_managers"
ACCESS_POINTS = "access_points"
EXECUTE_POINTS = "execute_points"
POOL_GROUPS = (CENTRAL_MANAGERS, ACCESS_POINTS, EXECUTE_POINTS)
SDN_CONTROLLERS = "sdn_controllers"
SDN_SWITCHES = "sdn_switches"
TRANSFER_SERVERS = "transfer_servers"
SITE_GROUPS = (*POOL_GROUPS, SDN_CONTROLLERS, SDN_SWITCHES, TRANSFER_SERVERS)


@dataclass(frozen=True)
class Problem:
    """Something wrong with the inventory. Leave the host out of the text, so that equal problems fold into one."""

    variable: str
    message: str
    remedy: str
    hosts: tuple[str, ...] = ()  # filled in for the problems of a `Part`
    warning: bool = False  # shown, but the run goes on

    @classmethod
    def of_error(cls, variable: str, error: ValueError) -> Problem:
        """From a parser's ``cause: remedy``."""
        message, _, remedy = str(error).partition(": ")
        return cls(variable, message, f"{remedy or 'correct it'}.")

    def __str__(self) -> str:
        more = f" and {len(self.hosts) - 3} more" if len(self.hosts) > 3 else ""
        where = ", ".join(self.hosts[:3]) + more or "inventory"
        return f"{where}: {self.variable}: {self.message.rstrip('.')}. {self.remedy[:1].upper()}{self.remedy[1:]}"


def fold(problems: Iterable[Problem]) -> list[Problem]:
    """One problem for all hosts that share it, in order of first appearance."""
    hosts: dict[Problem, dict[str, None]] = {}
    for problem in problems:
        hosts.setdefault(replace(problem, hosts=()), {}).update(dict.fromkeys(problem.hosts))
    return [replace(problem, hosts=tuple(names)) for problem, names in hosts.items()]


@dataclass
class Part:
    """One topic's share of one host's plan."""

    knobs: dict[str, Any] = field(default_factory=dict)
    """Go in the topic's file. ``pool_config`` may override them."""
    fixed: dict[str, Any] = field(default_factory=dict)
    """Go in the topic's file. Setting one in ``pool_config`` is an error."""
    require: dict[str, str] = field(default_factory=dict)
    """``START = ($(START)) && (clause)``, in the file that is read last."""
    append: dict[str, Sequence[str]] = field(default_factory=dict)
    """``JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) names``, in the file that is read last."""
    params: dict[str, Any] = field(default_factory=dict)
    """JSON data for the role's tasks: ``lookup('larkpool.htcondor.plan').TOPIC``."""
    problems: list[Problem] = field(default_factory=list)
    variable: str = ""
    """Set when ``knobs`` are the admin's own: the variable that they came from."""


@dataclass(frozen=True, eq=False)
class Host:
    name: str
    groups: frozenset[str]
    settings: Mapping[str, Any]
    """Every option of every role, coerced. One that is unset or wrong holds its default, or else None."""
    given: frozenset[str] = frozenset()
    """The options that the inventory sets."""
    ansible_host: str = ""

    def __getitem__(self, option: str) -> Any:
        return self.settings[option]

    @property
    def is_central_manager(self) -> bool:
        return CENTRAL_MANAGERS in self.groups

    @property
    def is_access_point(self) -> bool:
        return ACCESS_POINTS in self.groups

    @property
    def is_execute_point(self) -> bool:
        return EXECUTE_POINTS in self.groups


class Site:
    """Every host of the site, whatever ``--limit`` says."""

    def __init__(self, hosts: Iterable[Host]) -> None:
        self.everyone = {host.name: host for host in hosts}
        self.hosts = {name: host for name, host in self.everyone.items() if not host.groups.isdisjoint(POOL_GROUPS)}
        """Those of the pool."""
        self.sdn_controllers = self._enabled(SDN_CONTROLLERS, "sdn_controller_enabled")
        self.sdn_switches = self._enabled(SDN_SWITCHES, "sdn_switch_enabled")
        self.transfer_servers = self._enabled(TRANSFER_SERVERS, "transfer_server_enabled")
        self.central_managers = [host for host in self.hosts.values() if host.is_central_manager]
        self.access_points = [host for host in self.hosts.values() if host.is_access_point]
        self.execute_points = [host for host in self.hosts.values() if host.is_execute_point]
        self._results: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def _enabled(self, group: str, option: str) -> list[Host]:
        return [host for host in self.everyone.values() if group in host.groups and host[option]]

    def once(self, function: Callable[..., T], *args: Any) -> T:
        """``function(*args)``, computed once for the same objects. Don't change the result.

        Hosts that inherit a setting from one place share one object, so this makes work on it cost once per group.
        """
        key = (function, *map(id, args))
        if key not in self._results:
            self._results[key] = (function(*args), args)  # holding the arguments keeps their ids from being reused
        return self._results[key][0]

    def disagreement(self, option: str, hosts: Iterable[Host] | None = None) -> list[Problem]:
        """A problem for the hosts whose value differs from the most common one."""
        by_value: dict[str, list[str]] = {}
        for host in self.hosts.values() if hosts is None else hosts:
            by_value.setdefault(self.once(repr, host[option]), []).append(host.name)
        camps = sorted(by_value.values(), key=len, reverse=True)
        remedy = "Set it once, in group_vars/all."
        return [Problem(option, f"differs from its value on {camps[0][0]}", remedy, tuple(c)) for c in camps[1:]]
