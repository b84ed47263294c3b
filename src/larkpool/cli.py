"""The ``larkpool`` command."""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
import warnings
from collections.abc import Sequence

from larkpool import commands

# ansible-core 2.19 imports DSA support that Larkpool never uses, and cryptography 51 warns of it.
ANSIBLE_NOISE = "DSA is deprecated"


def main(argv: Sequence[str] | None = None) -> int:
    warnings.filterwarnings("ignore", ANSIBLE_NOISE)
    parser = argparse.ArgumentParser(prog="larkpool", description="Plan and rehearse an HTCondor site.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
