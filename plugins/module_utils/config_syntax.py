"""HTCondor's configuration language: write knobs so that HTCondor reads back what was meant."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

MAX_NAME_LENGTH = 200
MAX_VALUE_LENGTH = 4 * 2**20

# A macro that nothing defines. It expands to nothing, and keeps a final backslash from swallowing the next line.
END_OF_VALUE = "$(LARKPOOL_END_OF_VALUE)"

_BLANK = " \t\v\f"
_NAME = re.compile(r"\w+(?:\.\w+)*", re.A)
_KEYWORDS = frozenset({"if", "elif", "else", "endif", "use", "larkpool_end_of_value"})
_USE = re.compile(r"use[ \t]+(\w+)[ \t]*(?::(.*))?", re.I | re.A)
_TEMPLATE = re.compile(r"\w+[ \t]*(?:\(.*\))?", re.A)
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_MACRO_START = re.compile(r"\$\$|\$(?=\w*\()", re.A)


class ConfigSyntaxError(ValueError):
    """A name or value that HTCondor's configuration language cannot hold."""


def render(knobs: Mapping[str, object]) -> str:
    """The text of a configuration file that sets ``knobs``, in their order.

    Macros stay live, so ``{"START": "$(START) && X"}`` extends an earlier file. A key such as ``use feature`` takes one
    template or a list of them; ``use feature:GPUs`` takes true or false.
    """
    seen: dict[str, str] = {}
    parts = []
    for name, value in knobs.items():
        parts.append(render_knob(name, value))
        if not is_template(name) and seen.setdefault(knob_name(name).upper(), name) != name:
            first = seen[knob_name(name).upper()]
            raise ConfigSyntaxError(f"{name}: is the same knob as {first}, since names ignore case; keep one of them")
    return "".join(parts)


def render_knob(name: str, value: object) -> str:
    """The lines that set one knob. An error's message starts with the knob's name."""
    try:
        if is_template(name):
            return "".join(f"use {category} : {template}\n" for category, template in templates(name, value))
        return _assignment(knob_name(name), value_text(value))
    except ConfigSyntaxError as error:
        raise ConfigSyntaxError(f"{name}: {error}") from None


def knob_name(name: object) -> str:
    """``name`` without surrounding blanks, if HTCondor accepts it as a knob's name."""
    if not isinstance(name, str):
        raise ConfigSyntaxError(f"a knob's name must be text, and YAML read this one as {name!r}; put it in quotes")
    name = name.strip(_BLANK)
    if len(name) > MAX_NAME_LENGTH:
        raise ConfigSyntaxError(f"a knob's name is longer than the limit of {MAX_NAME_LENGTH} characters")
    if not _NAME.fullmatch(name):
        raise ConfigSyntaxError("a knob's name holds only letters, digits and underscores, with a dot after a prefix")
    if name == "include":  # INCLUDE is a knob: the directory of HTCondor's headers
        raise ConfigSyntaxError("this is a keyword, not a knob; name the file in LOCAL_CONFIG_FILE")
    if name.lower() in _KEYWORDS:
        raise ConfigSyntaxError("this is a keyword, not a knob; a template is written as `use feature: GPUs`")
    return name


def value_text(value: object) -> str:
    """The text that HTCondor holds for ``value``, before it expands macros."""
    text = ", ".join(map(_list_item, value)) if isinstance(value, (list, tuple)) else _scalar(value)
    if len(text) > MAX_VALUE_LENGTH:
        raise ConfigSyntaxError(f"the value is longer than the limit of {MAX_VALUE_LENGTH} characters")
    return text


def is_template(name: object) -> bool:
    """Whether a key asks for ``use`` templates rather than naming a knob."""
    return isinstance(name, str) and _USE.fullmatch(name.strip(_BLANK)) is not None


def templates(name: str, value: object) -> list[tuple[str, str]]:
    """The (category, template with its arguments) pairs that a ``use`` key and its value ask for."""
    match = _USE.fullmatch(name.strip(_BLANK))
    if not match:
        raise ConfigSyntaxError("a template is written as `use feature: GPUs`")
    category, named = match.groups()
    if named and named.strip(_BLANK):
        switch = value_text(value).lower()
        if switch not in ("", "true", "yes", "false", "no"):
            raise ConfigSyntaxError(f"the key already names the template, so the value is true or false, not {value!r}")
        value = None if switch in ("false", "no") else named
    found = [item for item in _split_list(value_text(value)) if item]
    for template in found:
        if not _TEMPLATE.fullmatch(template):
            raise ConfigSyntaxError(f"{template!r} is not a template: write Name or Name(arguments), on one line")
    return [(category, template) for template in found]


def literal(text: str) -> str:
    """``text`` with its macros disarmed, for a value that must read back as it stands."""
    if "$(dollar" in text.lower():
        raise ConfigSyntaxError(f"{text!r} holds $(DOLLAR), which HTCondor expands however it is written")
    return _MACRO_START.sub(lambda match: "$$" if match[0] == "$$" else "$(DOLLAR)", text)


def classad_string(text: str) -> str:
    """A ClassAd string literal for ``text``, as HTCondor parses one in a knob, a constraint or a job's attribute.

    There a backslash escapes only a double quote. Inside a knob, pass the result through ``literal`` as well.
    """
    if _NOT_TEXT.search(text) or _LINE_BREAK.search(text):
        raise ConfigSyntaxError(f"{text!r} holds a line break or control character, which a ClassAd string cannot")
    if text.endswith("\\"):
        raise ConfigSyntaxError(f"{text!r} ends in a backslash, which would escape a ClassAd string's closing quote")
    return '"' + text.replace('"', '\\"') + '"'


def _assignment(name: str, text: str) -> str:
    if text.endswith("\\"):
        text += END_OF_VALUE
    if "\n" not in text:
        return f"{name} = {text}".rstrip(" ") + "\n"
    lines = text.split("\n")
    taken, tag, number = set(lines), "end", 0
    while f"@{tag}" in taken:
        number += 1
        tag = f"end{number}"
    return f"{name} @={tag}\n" + "".join(f"  {line}\n" for line in lines) + f"@{tag}\n"


def _scalar(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "True" if value else "False"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ConfigSyntaxError(f"HTCondor has no number {value}")
        return str(int(value)) if value.is_integer() and abs(value) < 2**63 else repr(float(value))
    if isinstance(value, str):
        return _text(value)
    kind = "mapping" if isinstance(value, Mapping) else "list in a list" if isinstance(value, list) else "date or bytes"
    raise ConfigSyntaxError(f"a value is text, a number, a boolean or a list of those, not a {kind}; put it in quotes")


def _text(value: str) -> str:
    """Several lines mean what they do in an HTCondor file: comments and indentation go, and a backslash continues."""
    bad = _NOT_TEXT.search(value)
    if bad:
        raise ConfigSyntaxError(f"the value holds the control character {bad[0]!r}; in YAML, use single quotes")
    lines = [line for line in (line.strip(_BLANK) for line in _LINE_BREAK.split(value)) if line]
    if len(lines) > 1:
        lines = [line for line in lines if not line.startswith("#")]
    return "\n".join(lines).replace("\\\n", "")


def _list_item(item: object) -> str:
    text = _scalar(item)
    if not text:
        raise ConfigSyntaxError("the list has an empty item, which HTCondor would drop")
    if "\n" in text or len(_split_list(text)) > 1:
        raise ConfigSyntaxError(
            f"HTCondor would split the list item {text!r}; make it several, or the value plain text"
        )
    return text


def _split_list(text: str) -> list[str]:
    """Split at the commas that are outside parentheses."""
    items, start, depth = [], 0, 0
    for match in re.finditer(r"[(),]", text):
        if match[0] != ",":
            depth = depth + 1 if match[0] == "(" else max(depth - 1, 0)
        elif not depth:
            items.append(text[start : match.start()].strip(_BLANK))
            start = match.end()
    return [*items, text[start:].strip(_BLANK)]
