"""``larkpool plan``: check an inventory and show what each host would get, touching no host."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import is_site_file


def add_inventory_options(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("-i", "--inventory", action="append", required=required, help="as for ansible-playbook")
    parser.add_argument("-e", "--extra-vars", action="append", default=[], help="as for ansible-playbook")
    parser.add_argument("--vault-id", action="append", default=[], help="as for ansible-playbook")
    parser.add_argument("--vault-password-file", action="append", default=[], help="as for ansible-playbook")
    parser.add_argument("-J", "--ask-vault-pass", action="store_true", help="ask for the vault's password")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("plan", help="check an inventory, touching no host", description=__doc__)
    add_inventory_options(parser, required=True)
    parser.add_argument("--out", type=Path, metavar="DIR", help="write each host's HTCondor files under DIR/HOST/")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="report in JSON")
    drawing = "draw the zones, hosts and paths, as text or for Graphviz"
    form.add_argument("--draw", nargs="?", const="text", type=str.lower, choices=("text", "dot"), help=drawing)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from larkpool import drawing
    from larkpool.inventory import plan_sources

    plan = plan_sources(args.inventory, args.extra_vars, args.vault_id, args.vault_password_file, args.ask_vault_pass)
    if args.out and not plan.errors:
        try:
            write_files(plan.hosts, args.out)
        except OSError as error:
            print(f"error: can't write {error.filename}: {error.strerror}", file=sys.stderr)
            return 1
    if args.json:
        report = {
            "ok": not plan.errors,
            "errors": [asdict(problem) for problem in plan.errors],
            "warnings": [asdict(problem) for problem in plan.warnings],
            "hosts": {} if plan.errors else plan.hosts,
            "network": drawing.as_data(plan.site),
        }
        print(json.dumps(report, sort_keys=True))
    else:
        for problem in plan.problems:
            print(f"{'warning' if problem.warning else 'error'}: {problem}", file=sys.stderr)
        if args.draw:
            print((drawing.as_dot if args.draw == "dot" else drawing.as_text)(plan.site))
        else:
            print(f"{len(plan.errors)} error(s) in the inventory." if plan.errors else summary(plan.hosts, args.out))
    return 1 if plan.errors else 0


def summary(hosts: dict[str, dict[str, Any]], out: Path | None) -> str:
    kinds = {"central manager": "COLLECTOR", "access point": "SCHEDD", "execute point": "STARTD"}
    pool = [host["pool"]["daemons"] for host in hosts.values() if "pool" in host]
    counts = {kind: sum(daemon in daemons for daemons in pool) for kind, daemon in kinds.items()}
    roles = ", ".join(f"{count} {kind}{'' if count == 1 else 's'}" for kind, count in counts.items())
    return f"No errors in {len(hosts)} host(s): {roles}." + (f" Their files are in {out}." if out else "")


def write_files(hosts: dict[str, dict[str, Any]], out: Path) -> None:
    """Also removes what an earlier plan wrote and this one doesn't, so that two plans can be compared."""
    for path in list(out.glob("*/*")):
        if is_site_file(path.name) and path.name not in hosts.get(path.parent.name, {}).get("files", ()):
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
    for name, host in hosts.items():
        (out / name).mkdir(parents=True, exist_ok=True)
        for file, text in host["files"].items():
            (out / name / file).write_text(text, encoding="utf-8")
