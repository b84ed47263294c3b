"""The roles' options, as their ``meta/argument_specs.yml`` state them, and values as people type them."""

from __future__ import annotations

import difflib
import functools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.parsing.convert_bool import boolean
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem

Spec = Mapping[str, Any]

_ROLES = Path(__file__).parents[2] / "roles"
_YAML = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@functools.cache
def role_options() -> dict[str, dict[str, Spec]]:
    """The options of each role's main entry point, by role."""
    return {
        path.parents[1].name: yaml.load(path.read_bytes(), _YAML)["argument_specs"]["main"].get("options", {})
        for path in sorted(_ROLES.glob("*/meta/argument_specs.yml"))
    }


@functools.cache
def all_options() -> dict[str, Spec]:
    return {name: spec for options in role_options().values() for name, spec in options.items()}


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that ``word`` most likely stands for."""
    by_lower = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower().replace("-", "_")[:200], by_lower, 1, cutoff)
    return by_lower[matches[0]] if matches else None


@functools.cache
def misspelling(variable: str) -> Problem | None:
    """A problem if a variable that is no option was meant to be one."""
    role = next((role for role in role_options() if variable.lower().startswith(f"{role}_")), None)
    meant = nearest(variable, all_options(), 0.75 if role else 0.92)
    if meant and (role or not variable.endswith(meant)):  # zpool_name is another role's
        return Problem(variable, "no such variable", f"Did you mean {meant}?")
    if role:
        return Problem(variable, "no such variable", f"See `ansible-doc -t role larkpool.htcondor.{role}`.")
    return None


def coerce(value: Any, spec: Spec, path: str, problems: list[Problem]) -> Any:
    """``value`` in the type that ``spec`` states. One that is missing or wrong gives the default."""
    if value is None or (isinstance(value, str) and not value.strip()):
        if spec.get("required"):
            problems.append(Problem(path, "is required", "Set it in the inventory."))
        return _default(spec, path)
    kind = spec.get("type", "str")
    convert, wanted = _TYPES[kind]
    try:
        if kind == "list":
            item = {"type": spec.get("elements", "raw"), "required": True}
            item |= {key: spec[key] for key in ("options", "choices") if key in spec}
            before = len(problems)
            items = [coerce(v, item, f"{path}[{n}]", problems) for n, v in enumerate(convert(value))]
            return items if len(problems) == before else _default(spec, path)
        if "choices" in spec:
            wanted = "one of " + ", ".join(map(str, spec["choices"]))
            return _choice(value, spec["choices"])
        if kind == "dict" and "options" in spec:
            return _suboptions(convert(value), spec["options"], path, problems)
        return convert(value)
    except (TypeError, ValueError, yaml.YAMLError):
        shown = "the value" if spec.get("no_log") else f"{value!r:.80}"
        quote = kind == "str" and isinstance(value, bool)
        problems.append(Problem(path, f"{shown} is not {wanted}", "Put it in quotes." if quote else f"Write {wanted}."))
        return _default(spec, path)


def _default(spec: Spec, path: str) -> Any:
    default = spec.get("default")
    return default if default in (None, "") else coerce(default, {**spec, "default": None}, path, [])


def _suboptions(value: dict[str, Any], options: Mapping[str, Spec], path: str, problems: list[Problem]) -> Any:
    for key in value:
        if key not in options:
            meant = nearest(key, options)
            remedy = f"Did you mean {meant}?" if meant else f"The keys are {', '.join(options)}."
            problems.append(Problem(f"{path}.{key}", "no such key", remedy))
    return {key: coerce(value.get(key), spec, f"{path}.{key}", problems) for key, spec in options.items()}


def _choice(value: Any, choices: list[Any]) -> Any:
    # YAML reads a bare `off` or `no` as false.
    spellings = {True: ("true", "yes", "on"), False: ("false", "no", "off")}
    typed = spellings[value] if isinstance(value, bool) else (str(value).strip().lower(),)
    for choice in choices:
        if str(choice).lower() in typed:
            return choice
    raise ValueError(value)


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError(value)
    return str(value).strip()


def _number(value: Any) -> float:
    number = float(_text(value))
    if not math.isfinite(number):
        raise ValueError(value)
    return number


def _whole_number(value: Any) -> int:
    number = _number(value)
    if not number.is_integer():
        raise ValueError(value)
    return int(number)


def _list(value: Any) -> list[Any]:
    if isinstance(value, str):
        text = value.strip()
        return yaml.load(text, _YAML) if text.startswith("[") else [word for word in re.split(r"[,\s]+", text) if word]
    if isinstance(value, Mapping):
        raise TypeError(value)
    return list(value) if isinstance(value, list | tuple) else [value]


def _dict(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = yaml.load(value, _YAML)
    if not isinstance(value, Mapping):
        raise TypeError(value)
    return {str(key): item for key, item in value.items()}


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "str": (_text, "text"),
    "path": (_text, "a path"),
    "int": (_whole_number, "a whole number"),
    "float": (_number, "a number"),
    "bool": (boolean, "true or false"),
    "list": (_list, "a list"),
    "dict": (_dict, "a mapping of names to values"),
    "raw": (lambda value: value, "a value"),
}
