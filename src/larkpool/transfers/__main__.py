"""The transfer watcher, as systemd starts it."""

import logging
import os
import threading
import time
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_servers
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TRANSFERS, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import is_within

from larkpool.shared import service
from larkpool.transfers import kernel
from larkpool.transfers.watcher import Watcher


def restart_xrootd_when_idle() -> None:
    """Finishes what a converge had to leave."""
    while True:
        time.sleep(2)
        try:
            if action := transfer_servers.catch_up_xrootd():
                logging.info("XRootD is idle: %s", action)
        except (DaemonError, OSError) as error:
            logging.error("%s", error)


def dead_rules(exports: list[str], directories: list[str]) -> list[str]:
    return [
        f"no file is in the rules' directory {directory}, as it is a symbolic link: name the one that it leads to"
        for directory in directories
        for export in exports
        if is_within(directory, export)
        and os.path.realpath(directory) != os.path.realpath(export) + directory[len(export) :]
    ]


def main() -> None:
    settings, origin = service.start(TRANSFERS)
    kernel.hurry()
    watcher = Watcher(settings)
    watcher.start()

    def status(**_survey: bool) -> dict[str, Any]:
        found = watcher.status()
        found["warnings"] += dead_rules(settings["exports"], watcher.rules.directories)
        return {**origin, **found, "problem": "", "passing": False, "settled": True, "drift": []}

    service.answer_modules(TRANSFERS, {"status": status})
    threading.Thread(target=restart_xrootd_when_idle, daemon=True, name="restarter").start()
    watcher.run()


if __name__ == "__main__":
    main()
