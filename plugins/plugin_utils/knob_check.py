"""Finds the mistakes in an admin's knobs that HTCondor would take in silence, or die of."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils import classad_syntax, config_syntax
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import knob_macros, knob_names
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.spelling import Speller

MAX_KNOBS = 10_000
OLDEST_SUPPORTED = (23, 0)
OVERRIDE = "If you mean it, list it in pool_config_unchecked."

# The knobs that these list become attributes of an ad.
_ATTRIBUTE_LISTS = re.compile(r"(SLOT(_TYPE_)?\d+_)?(STARTD|SCHEDD|MASTER|COLLECTOR|NEGOTIATOR|SUBMIT)_(ATTRS|EXPRS)")
_FUNCTION_LIBRARIES = {"CLASSAD_USER_LIBS", "CLASSAD_USER_PYTHON_MODULES"}
_STARTER_HOOK = re.compile(r"\w+_HOOK_(PREPARE_JOB(_BEFORE_TRANSFER)?|UPDATE_JOB_INFO|JOB_EXIT)")
_NOT_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


class Finding(NamedTuple):
    knob: str
    message: str
    remedy: str
    warning: bool = False


def check_knobs(knobs: Mapping[str, Any], unchecked: Collection[str] = (), version: str = "") -> list[Finding]:
    """What is wrong with ``knobs`` on a host that runs at least ``version``, which may be unknown."""
    if len(knobs) > MAX_KNOBS:
        return [Finding("", f"has {len(knobs)} knobs, above the limit of {MAX_KNOBS}", "Remove some.")]
    findings = []
    spelling: dict[str, str] = {}
    values: dict[str, str] = {}
    templates: list[tuple[str, str]] = []
    for key, value in knobs.items():
        try:
            if config_syntax.is_template(key):
                templates += config_syntax.templates(key, value)
                continue
            name = config_syntax.knob_name(key).upper()
            if spelling.setdefault(name, key) != key:
                findings.append(Finding(key, f"is the same knob as {spelling[name]}: names ignore case", "Keep one."))
            values[name] = config_syntax.value_text(value)
        except config_syntax.ConfigSyntaxError as error:
            message, _, remedy = str(error).rpartition("; ")
            findings.append(Finding(key, message, f"{remedy}.") if message else Finding(key, remedy, "Change it."))
    checker = _Checker(values, templates, {name.upper() for name in unchecked}, version)
    findings += checker.check_templates()
    for name in values:
        findings += [finding._replace(knob=spelling[name]) for finding in checker.check(name)]
    return findings


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.upper()))


def _bare(name: str) -> str:
    """``name`` without a daemon's prefix. A subgroup's dots are part of its knobs' names."""
    return name.replace(".", "_") if name.startswith("GROUP_") else name.rpartition(".")[2]


class _Checker:
    def __init__(
        self, values: dict[str, str], templates: list[tuple[str, str]], unchecked: set[str], version: str
    ) -> None:
        self.values, self.templates, self.unchecked = values, templates, unchecked
        # A feature series, such as 25.x, starts at its .1 release.
        self.version = (*map(int, re.findall(r"\d+", version.lower().replace("x", "1"))), 0)
        self.macros = knob_macros.Macros(values)
        self.defined = {_bare(name) for name in values}
        self.mentioned = _words(" ".join(template for _, template in templates))
        self.attributes: set[str] = set()
        for name, text in values.items():
            self.mentioned |= _words(text) - {_bare(name)}
            if _ATTRIBUTE_LISTS.fullmatch(_bare(name)):
                self.attributes |= _words(re.sub(r"\$\w*\([^$)]*\)", " ", text))

    @functools.cached_property
    def speller(self) -> Speller:
        return Speller(sorted(self.defined))

    def check_templates(self) -> Iterator[Finding]:
        known = {name.upper(): name for name in knob_names.catalogue()["templates"]}
        for category, template in self.templates:
            name = template.partition("(")[0].strip()
            typed = f"{category}:{name}".upper()
            if typed not in known and name.upper() not in self.unchecked:
                meant = Speller(known).near_miss(typed)
                hint = f"Did you mean {known[meant]}?" if meant else f"`condor_config_val use {category}` lists them."
                yield Finding(f"use {category}", f"HTCondor has no template {name}", f"{hint} {OVERRIDE}")

    def check(self, name: str) -> Iterator[Finding]:
        try:
            text = self.macros.expand(name)
        except knob_macros.MacroError as error:
            yield Finding(name, str(error), "Give one of them a plain value.")
            return
        if not {name, _bare(name)} & self.unchecked:
            yield from self.check_name(name)
            yield from self.check_references(name)
            yield from self.check_value(name, text)

    def check_name(self, name: str) -> Iterator[Finding]:
        bare, prefix = _bare(name), name.partition(".")[0]
        unknown_prefix = prefix != name and prefix not in knob_names.SUBSYSTEMS and prefix not in self.mentioned
        if unknown_prefix and (meant := Speller(knob_names.SUBSYSTEMS).near_miss(prefix)):
            yield Finding(name, f"HTCondor has no daemon {prefix}", f"Did you mean {meant}? {OVERRIDE}")
        if _STARTER_HOOK.fullmatch(bare) and self.values[name] and self.version < (24, 0):
            message = "with cgroup v2, a starter hook can make HTCondor 23.9 freeze every process of the host"
            yield Finding(name, message, f"Remove it, or set pool_version to 24.0 or later. {OVERRIDE}", warning=True)
        if bare in self.mentioned:
            return
        if series := knob_names.removed_by(bare):
            certain = max(self.version, OLDEST_SUPPORTED) >= tuple(map(int, series.split(".")))
            message = f"this knob was removed: HTCondor {series} and later ignore it"
            yield Finding(name, message, f"Remove it. {OVERRIDE}", warning=not certain)
        elif knob_names.is_known(bare) or self.mentioned.intersection(knob_names.chosen_parts(bare)):
            return
        elif meant := knob_names.likely_meant(bare):
            message = "HTCondor has no such knob, and nothing here refers to it"
            yield Finding(name, message, f"Did you mean {meant}? {OVERRIDE}")

    def check_references(self, name: str) -> Iterator[Finding]:
        for typed in dict.fromkeys(knob_macros.references(self.values[name])):
            macro = _bare(typed.upper())
            if macro in self.defined or macro in self.unchecked or knob_names.is_known(macro):
                continue
            if meant := self.speller.near_miss(macro) or knob_names.likely_meant(macro):
                message = f"$({typed}) is not defined here, and would expand to nothing"
                yield Finding(name, message, f"Did you mean $({meant})? {OVERRIDE}")

    def check_value(self, name: str, text: str) -> Iterator[Finding]:
        kind = "expression" if _bare(name) in self.attributes else knob_names.value_type(_bare(name))
        if not kind or not text.strip():
            return
        if meant := _NOT_BOOLEANS.get(text.lower()):
            yield Finding(name, f"HTCondor reads {text} as the name of an attribute", f"Write {meant}.")
        if kind == "number" and re.fullmatch(r"[+-]?\d+\.?", text):
            return
        try:
            called = classad_syntax.parse(text)
        except classad_syntax.ExpressionError as error:
            wanted = {"bool": "true, false or an expression", "number": "a number or an expression"}
            remedy = f"Write {wanted.get(kind, 'a ClassAd expression, with text in double quotes')}. {OVERRIDE}"
            yield Finding(name, f"the expression is broken: {error}", remedy)
            return
        known = knob_names.catalogue()["functions"]
        for function in sorted(called) if self.defined.isdisjoint(_FUNCTION_LIBRARIES) else ():
            if function.lower() not in known:
                meant = Speller(known).near_miss(function.lower())
                remedy = f"Did you mean {meant}()? {OVERRIDE}" if meant else OVERRIDE
                yield Finding(name, f"ClassAds have no function {function}(), so the value would be an error", remedy)
