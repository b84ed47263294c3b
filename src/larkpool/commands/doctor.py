"""``larkpool doctor``: check the live site against the plan, and name the cause and the remedy of each fault."""

import argparse
import json
import shutil
import sys
from typing import Any

from larkpool.commands.plan import add_inventory_options
from larkpool.commands.top import between, lab_inventory


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="find what is wrong with the live site, changing nothing",
        description="Check the live site against the plan. Exits with 1 on a fault. With no -i it checks the lab.",
    )
    add_inventory_options(parser, required=False)
    parser.add_argument("-l", "--limit", metavar="PATTERN", help="examine only these hosts, as for ansible-playbook")
    parser.add_argument("-f", "--forks", type=between(int, 1, 1000), default=50, help="hosts at a time (50)")
    patience = "how long a daemon gets to answer (30)"
    parser.add_argument("--timeout", type=between(int, 1, 600), default=30, metavar="SECONDS", help=patience)
    parser.add_argument("--json", action="store_true", help="report in JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from larkpool.doctor import examine

    if not args.inventory and not lab_inventory(args):
        print("larkpool doctor: no lab is up: name an inventory with -i", file=sys.stderr)
        return 2
    options = args.inventory, args.extra_vars, args.vault_id, args.vault_password_file, args.ask_vault_pass
    try:
        found = examine(options, args.limit, args.forks, args.timeout)
    except KeyboardInterrupt:
        return 130
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import lines

    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    print(json.dumps(found, sort_keys=True) if args.json else "\n".join(lines(found, width)))
    return 0 if found["ok"] else 1
