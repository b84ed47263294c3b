"""From an inventory's groups and variables to a `Site`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import POOL_GROUPS, Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import (
    all_options,
    coerce,
    misspelling,
    nearest,
)

MAX_HOSTS = 100_000

Render = Callable[[Mapping[str, Any], Any], Any]
Reading = tuple[Any, list[Problem]]


def read_site(
    groups: Mapping[str, Sequence[str]],
    variables_of: Callable[[str], Mapping[str, Any]],
    render: Render = lambda variables, value: value,
) -> tuple[Site, list[Problem]]:
    """``variables_of`` gives a host's variables untemplated, and ``render`` templates one value among them."""
    problems = _misspelt_groups(groups)
    memberships: dict[str, set[str]] = {str(name): set() for group in POOL_GROUPS for name in groups.get(group, ())}
    if len(memberships) > MAX_HOSTS:
        message = f"{len(memberships):,} hosts are more than the limit of {MAX_HOSTS:,}"
        return Site([]), [Problem("groups", message, "Check the host ranges, or split the site into pools.")]
    for group, names in groups.items():
        for name in names:
            if name in memberships:
                memberships[name].add(str(group))
    reader = _Reader(render)
    hosts = [reader.host(name, frozenset(among), variables_of(name), problems) for name, among in memberships.items()]
    return Site(hosts), problems


def _misspelt_groups(groups: Mapping[str, Sequence[str]]) -> list[Problem]:
    problems = []
    members = {group: set(groups.get(group, ())) for group in POOL_GROUPS}
    for group, names in groups.items():
        meant = nearest(group, POOL_GROUPS, 0.85)
        # `execute_points_retired` is a group of the site's own, and so is any whose hosts have the role anyway.
        if meant and not (meant in group and len(group) > len(meant) + 1) and not members[meant].issuperset(names):
            problems.append(Problem(f"group {group}", "no such group", f"Did you mean {meant}?", tuple(names)))
    return problems


def plain(value: Any) -> Any:
    """A value in Python's own types: decrypted, and without Ansible's tags."""
    if isinstance(value, str | EncryptedString):
        return "".join(list(str(value)))
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bool):
        return value
    return next((kind(value) for kind in (int, float) if isinstance(value, kind)), value)


def _has_template(value: Any) -> bool:
    if isinstance(value, str | EncryptedString):
        return any(mark in str(value) for mark in ("{{", "{%", "{#"))
    if isinstance(value, Mapping):
        return any(_has_template(key) or _has_template(item) for key, item in value.items())
    return isinstance(value, list | tuple) and any(map(_has_template, value))


class _Reader:
    """Reads a value that many hosts inherit once, and gives all of them the same object."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._options = {**all_options(), "ansible_host": {"type": "str"}}
        self._unset = {name: self._coerce(name, None) for name in self._options}
        self._constants: dict[tuple[str, int], tuple[Reading, Any]] = {}
        self._by_content: dict[tuple[str, str], Reading] = {}

    def host(self, name: str, groups: frozenset[str], variables: Mapping[str, Any], problems: list[Problem]) -> Host:
        readings = dict(self._unset)
        found = []
        for variable in variables:
            if variable in readings:
                readings[variable] = self._read(str(variable), variables)
            elif problem := misspelling(str(variable)):
                found.append(problem)
        found += [problem for _, wrong in readings.values() for problem in wrong]
        problems += [replace(problem, hosts=(name,)) for problem in found]
        settings = {option: value for option, (value, _) in readings.items()}
        ansible_host = settings.pop("ansible_host") or name
        return Host(
            name, groups, settings, frozenset(option for option in settings if option in variables), ansible_host
        )

    def _read(self, option: str, variables: Mapping[str, Any]) -> Reading:
        raw = variables[option]
        if known := self._constants.get((option, id(raw))):
            return known[0]
        try:
            templated = _has_template(raw)
            value = plain(self._render(variables, raw) if templated else raw)
        except AnsibleError as error:
            remedy = "Use inventory variables only, not facts, and give the vault's password if it is encrypted."
            return self._unset[option][0], [Problem(option, f"can't be evaluated: {error.message}", remedy)]
        content = (option, repr(value))
        if content not in self._by_content:
            self._by_content[content] = self._coerce(option, value)
        if not templated:
            self._constants[option, id(raw)] = (self._by_content[content], raw)
        return self._by_content[content]

    def _coerce(self, option: str, value: Any) -> Reading:
        problems: list[Problem] = []
        return coerce(value, self._options[option], option, problems), problems
