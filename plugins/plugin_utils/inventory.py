"""From an inventory's groups and variables to a `Site`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2
from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SITE_GROUPS, Host, Problem, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import (
    all_options,
    coerce,
    misspelling,
    nearest,
)

MAX_HOSTS = 100_000

_JINJA = jinja2.Environment()

Render = Callable[[Mapping[str, Any], Any], Any]
Reading = tuple[Any, list[Problem]]


def read_site(
    groups: Mapping[str, Sequence[str]],
    variables_of: Callable[[str], Mapping[str, Any]],
    render: Render = lambda variables, value: value,
) -> tuple[Site, list[Problem]]:
    """``variables_of`` gives a host's variables untemplated, and ``render`` templates one value among them."""
    problems = _misspelt_groups(groups)
    memberships: dict[str, set[str]] = {str(name): set() for group in SITE_GROUPS for name in groups.get(group, ())}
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
    members = {group: set(groups.get(group, ())) for group in SITE_GROUPS}
    for group, names in groups.items():
        meant = nearest(group, SITE_GROUPS, 0.85)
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


def _templates(value: Any) -> list[str]:
    if isinstance(value, str | EncryptedString):
        return [str(value)] if any(mark in str(value) for mark in ("{{", "{%", "{#")) else []
    items = (
        [*value, *value.values()] if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    )
    return [template for item in items for template in _templates(item)]


def _names_read(value: Any) -> list[str] | None:
    """The variables that a value's templates name. None if it has no template."""
    if not (templates := _templates(value)):
        return None
    try:
        return [node.name for text in templates for node in _JINJA.parse(text).find_all(jinja2.nodes.Name)]
    except jinja2.TemplateSyntaxError:
        return [""]  # no variable has this name, so Ansible sees the template each time


class _Reader:
    """Reads a value once for all hosts on which it must come out the same, and gives them one object."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._options = {**all_options(), "ansible_host": {"type": "str"}}
        self._unset = {name: self._coerce(name, None) for name in self._options}
        self._parsed: dict[int, tuple[list[str] | None, Any]] = {}
        self._by_inputs: dict[tuple[str, Hashable], Reading] = {}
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
        try:
            inputs = self._inputs(raw, variables)
            if (option, inputs) in self._by_inputs:
                return self._by_inputs[option, inputs]
            value = plain(raw if self._names(raw) is None else self._render(variables, raw))
        except AnsibleError as error:
            remedy = "Use inventory variables only, not facts, and give the vault's password if it is encrypted."
            return self._unset[option][0], [Problem(option, f"can't be evaluated: {error.message}", remedy)]
        content = (option, repr(value))
        if content not in self._by_content:
            self._by_content[content] = self._coerce(option, value)
        if inputs is not None:
            self._by_inputs[option, inputs] = self._by_content[content]
        return self._by_content[content]

    def _names(self, raw: Any) -> list[str] | None:
        if id(raw) not in self._parsed:
            self._parsed[id(raw)] = (_names_read(raw), raw)  # holding the value keeps its id from being reused
        return self._parsed[id(raw)][0]

    def _inputs(self, raw: Any, variables: Mapping[str, Any], depth: int = 0) -> Hashable:
        """All that a value depends on. None if that can't be told, as with a lookup or `hostvars`."""
        names = self._names(raw)
        if names is None:
            return repr(raw) if isinstance(raw, str | int | float) else id(raw)
        inputs: list[Hashable] = [id(raw)]
        for name in names:
            known = name in variables and depth < 8
            inputs.append(self._inputs(variables[name], variables, depth + 1) if known else None)
            if inputs[-1] is None:
                return None
        return tuple(inputs)

    def _coerce(self, option: str, value: Any) -> Reading:
        problems: list[Problem] = []
        return coerce(value, self._options[option], option, problems), problems
