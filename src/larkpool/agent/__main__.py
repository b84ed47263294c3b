"""Run the node agent."""

import hashlib
import logging
import os
import resource
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.agent_client import RUN_DIR, SETTINGS_FILE, TURNED_OFF

from larkpool.agent.control import Control
from larkpool.agent.keeper import Keeper
from larkpool.agent.node import Node
from larkpool.agent.ports import RECORDS
from larkpool.agent.server import Server
from larkpool.agent.settings import Settings

_ACTIVE = Path(RUN_DIR, "active.json")
_NAME_EVERY = 15


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # An agent with a dead thread would look healthy. A new one adopts the jobs.
    threading.excepthook = _crash
    sys.setswitchinterval(0.001)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))

    text = Path(SETTINGS_FILE).read_bytes()
    wanted = Settings.from_json(text)
    # What is built stays as it is while jobs stand on it.
    settings = replace(wanted, layout=Settings.from_json(_ACTIVE.read_bytes()).layout) if _ACTIVE.exists() else wanted
    RECORDS.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = _ACTIVE.with_suffix(".new")
    draft.write_text(settings.to_json())
    draft.replace(_ACTIVE)

    node = Node(settings)
    keeper = Keeper(node)
    pending = not wanted.enabled or settings.layout != wanted.layout
    identity = {
        "settings": hashlib.sha256(text).hexdigest(),
        "source": os.path.realpath(sys.prefix),
        "pending": pending,
    }
    Server(node, Control(node, keeper, identity)).start()
    threading.Thread(target=_name_jobs, args=(node,), daemon=True).start()
    keeper.run(until_idle=pending)
    _ACTIVE.unlink()
    return 0 if wanted.enabled else TURNED_OFF


def _name_jobs(node: Node) -> None:
    while True:
        time.sleep(_NAME_EVERY)
        node.name_jobs()


def _crash(failure: threading.ExceptHookArgs) -> None:
    logging.critical("a thread failed", exc_info=failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    sys.exit(main())
