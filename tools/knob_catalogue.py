"""Write the catalogue of HTCondor's knobs that pool_config is checked against. It holds names and types only.

    sudo .venv/bin/python tools/knob_catalogue.py --source HTCONDOR_GIT_CLONE ROOT...

Each ROOT is a root filesystem with HTCondor installed, such as a lab image. Its parameter table gives names, types and
templates. The source adds the knobs that the table lacks, the ClassAd functions, and when each old knob went.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

OUTPUT = Path(__file__).parents[1] / "plugins/plugin_utils/knob_catalogue.json"
# The last tag of each series, oldest first. Larkpool supports the series from FIRST_SUPPORTED on.
SERIES = {
    "8.6": "V8_6_13",
    "8.8": "V8_8_17",
    "9.0": "V9_0_17",
    "10.0": "V10_0_9",
    "23.0": "v23.0.28",
    "23.9": "v23.9.6",
    "24.0": "v24.0.23",
    "24.12": "v24.12.23",
    "25.0": "v25.0.13",
    "25.13": "v25.13.2",
}
FIRST_SUPPORTED = "23.0"
TABLE = "src/condor_utils/param_info.in"
CODE = ["src", "bindings", ":!src/condor_tests", ":!src/condor_unit_tests", ":!src/condor_examples", ":!*testdata*"]
TYPES = {"BOOL": "bool", "INT": "number", "LONG": "number", "DOUBLE": "number"}
READERS = {"param_boolean": "bool", "param_integer": "number", "param_longlong": "number", "param_double": "number"}
# Names of the admin's choice that the table once had as examples.
EXAMPLES = {"BIOTECH"}
# Knobs that no longer work, though the code still names them in order to warn.
REMOVED_UNSEEN = {f"JOB_ROUTER_{name}": "25.0" for name in ("DEFAULTS", "ENTRIES", "ENTRIES_CMD", "ENTRIES_FILE")}
NAME = r"[A-Za-z][A-Za-z0-9_]+"


def grep(source: Path, tag: str, pattern: str, *paths: str) -> set[str]:
    command = ["git", "-C", str(source), "grep", "-ohIP", pattern, tag, "--", *paths]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="latin-1", check=False)
    if done.returncode > 1:
        raise SystemExit(f"cannot search {tag} in {source}")
    return set(done.stdout.splitlines())


def config_val(root: Path, *arguments: str) -> str:
    command = ["chroot", str(root), "env", "CONDOR_CONFIG=/dev/null", "condor_config_val", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def installed_knobs(root: Path) -> dict[str, str]:
    knobs, name = {}, ""
    for line in config_val(root, "-dump", "-info").splitlines():
        if match := re.match(rf"({NAME}) (?:=|@=)", line):
            name = match[1].upper()
            knobs[name] = ""
        elif match := re.match(r" # expected values : (\w+)", line):
            knobs[name] = TYPES.get(match[1], "")
    return knobs


def installed_templates(root: Path) -> set[str]:
    return {
        f"{category}:{name}"
        for category in ("ROLE", "FEATURE", "POLICY", "SECURITY", "EXPERIMENTAL", "UPGRADE")
        for name in re.findall(r"^  (\w+)$", config_val(root, "use", category), re.M)
    }


def documented(source: Path, tag: str) -> set[str]:
    """The names that the manual defines. A star stands for the part that the admin chooses."""
    names = grep(source, tag, r":macro-def:`\K[^`\[]+", "docs")
    names = {re.sub(r"<(?!SUBSYS>)[^>]*>", "*", name).upper() for name in names}
    return {name for name in names if re.fullmatch(r"[\w*<>]+", name) and name != "<SUBSYS>"}


def readers(source: Path, tag: str) -> dict[str, set[str]]:
    """How the code reads each knob that it names outright."""
    found = defaultdict(set)
    for call in grep(source, tag, rf'\bparam(_[a-z_]+)? ?\( *([\w.>-]+ *, *)?"{NAME}" *[,)]', *CODE):
        found[call.split('"')[1].upper()].add(READERS.get(call.split("(")[0].strip(), ""))
    return found


def removed_knobs(source: Path) -> dict[str, str]:
    """Each knob that was once public, with the first series whose code and manual no longer name it."""
    public: set[str] = set()
    removed: dict[str, str] = {}
    for series, tag in SERIES.items():
        manual = {name for name in documented(source, tag) if re.fullmatch(NAME, name)}
        words = manual | {word.upper() for word in grep(source, tag, rf"\b{NAME}\b", *CODE)}
        removed = {name: removed.get(name, series) for name in public - words}
        public |= manual | {name.upper() for name in grep(source, tag, rf"^\[\K{NAME}(?=\])", TABLE)}
    return removed


def functions(source: Path, tag: str) -> set[str]:
    built_in = grep(source, tag, r'functionTable\["\K\w+', "src/classad/fnCall.cpp")
    registrars = [
        "condor_utils/compat_classad.cpp",
        "condor_negotiator.V6/matchmaker.cpp",
        "condor_startd.V6/*main.cpp",
    ]
    pattern = r'(\bname = |_FN_NAME = |func_name\(|RegisterFunction\( *)"\K\w+'
    return {name.lower() for name in built_in | grep(source, tag, pattern, *(f"src/{path}" for path in registrars))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", type=Path, required=True)
    parser.add_argument("roots", type=Path, nargs="+", metavar="ROOT")
    arguments = parser.parse_args()
    tags = list(SERIES.values())[list(SERIES).index(FIRST_SUPPORTED) :]

    manual = set().union(*(documented(arguments.source, tag) for tag in tags))
    knobs = {name: "" for name in manual if re.fullmatch(NAME, name)}
    for root in arguments.roots:
        knobs.update(installed_knobs(root))
    # The code has the last word on a type: a knob that it ever reads as text may hold more than the table says.
    types = defaultdict(set)
    for tag in tags:
        for name, read_as in readers(arguments.source, tag).items():
            types[name] |= read_as
    knobs.update({name: min(read_as) if len(read_as) == 1 else "" for name, read_as in types.items()})

    removed = removed_knobs(arguments.source)
    catalogue = {
        "knobs": knobs,
        "families": sorted(manual - set(knobs)),
        "removed": {name: series for name, series in removed.items() if name not in EXAMPLES} | REMOVED_UNSEEN,
        "templates": sorted(set().union(*map(installed_templates, arguments.roots))),
        "functions": sorted(set().union(*(functions(arguments.source, tag) for tag in tags))),
    }
    OUTPUT.write_text(json.dumps(catalogue, indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
