"""Runs every topic over a `Site` and gives one checked plan per host."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import with_header
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import render
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.inventory import read_site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import (
    POOL_GROUPS,
    Host,
    Part,
    Problem,
    Site,
    fold,
)

# HTCondor reads config.d in text order, and a site's own 99-local must not drop a guard either.
GUARDS_FILE = "zz-larkpool-guards.conf"


@dataclass
class Plan:
    hosts: dict[str, dict[str, Any]]
    """By host: ``files`` (name to text), and each topic's parameters under the topic's name."""
    problems: list[Problem]
    site: Site = field(default_factory=lambda: Site([]))

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if not problem.warning]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.warning]


@functools.cache
def topics() -> dict[str, ModuleType]:
    names = sorted(path.stem for path in Path(__file__).with_name("topics").glob("[a-z]*.py"))
    return {name: importlib.import_module(f"{__package__}.topics.{name}") for name in names}


def plan_inventory(groups: Mapping[str, Sequence[str]], variables: Mapping[str, Mapping[str, Any]]) -> Plan:
    """The plan for plain data: the hosts of each group, and the variables of each host."""
    return plan_site(*read_site(groups, variables.__getitem__))


def plan_site(site: Site, known_problems: Iterable[Problem] = ()) -> Plan:
    problems = list(known_problems)
    for topic in topics().values():
        if hasattr(topic, "check"):
            problems += topic.check(site)
    hosts = {name: _plan_host(host, site, problems) for name, host in site.everyone.items()}
    return Plan(hosts, fold(problems), site)


def _plan_host(host: Host, site: Site, problems: list[Problem]) -> dict[str, Any]:
    parts: dict[str, Part] = {
        name: part
        for name, topic in topics().items()
        if not host.groups.isdisjoint(getattr(topic, "GROUPS", POOL_GROUPS)) and (part := topic.plan(host, site))
    }
    found = [problem for part in parts.values() for problem in part.problems] + _clashes(parts, site)
    problems += [replace(problem, hosts=problem.hosts or (host.name,)) for problem in found]
    files = {
        topics()[name].FILE: site.once(_text, part, site)
        for name, part in parts.items()
        if (part.knobs or part.fixed) and all(problem.warning for problem in part.problems)
    }
    if guards := _guards(parts.values()):
        files[GUARDS_FILE] = _render(guards, site)
    return {"files": dict(sorted(files.items()))} | {name: part.params for name, part in parts.items() if part.params}


def _text(part: Part, site: Site) -> str:
    return _render(part.knobs | part.fixed, site)


def _render(knobs: dict[str, Any], site: Site) -> str:
    """Most hosts get the same text, so each is rendered once."""
    texts: dict[str, str] = site.once(dict)
    if (key := repr(knobs)) not in texts:
        texts[key] = with_header(render(knobs))
    return texts[key]


def _guards(parts: Iterable[Part]) -> dict[str, str]:
    guards: dict[str, str] = {}
    for part in parts:
        for knob, clause in part.require.items():
            guards[knob] = f"{guards.get(knob, f'($({knob}))')} && ({clause})"
        for knob, names in part.append.items():
            guards[knob] = " ".join([guards.get(knob, f"$({knob})"), *names])
    return guards


def _clashes(parts: Mapping[str, Part], site: Site) -> list[Problem]:
    """The admin's knobs that would undo a fixed knob or, by naming one daemon, escape a guard."""
    problems = []
    for own in (part for part in parts.values() if part.variable):
        spellings = site.once(_by_bare_name, own)
        for topic, part in parts.items():
            for knob in part.fixed:
                for typed in spellings.get(knob.upper(), ()):
                    message = f"{typed} would undo Larkpool's {topic.replace('_', ' ')} settings"
                    problems.append(Problem(own.variable, message, "Remove it, and use the role's variables."))
            for knob in (*part.require, *part.append):
                for typed in spellings.get(knob.upper(), ()):
                    if "." in typed:
                        message = f"{typed} would hide what Larkpool adds to {knob}"
                        problems.append(Problem(own.variable, message, f"Set {knob} itself."))
    return problems


def _by_bare_name(part: Part) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for knob in part.knobs:
        names.setdefault(knob.rpartition(".")[2].upper(), []).append(knob)
    return names
