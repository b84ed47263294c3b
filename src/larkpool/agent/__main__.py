"""Run the node agent."""

import itertools
import logging
import sys
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, TURNED_OFF

from larkpool.agent.control import Control
from larkpool.agent.keeper import FAULTS, Keeper
from larkpool.agent.node import Node
from larkpool.agent.ports import RECORDS
from larkpool.agent.server import Server
from larkpool.agent.settings import Layout, Settings
from larkpool.agent.warden import Warden
from larkpool.shared import service

_ACTIVE = Path(AGENT.run_dir, "active.json")
_NAME_EVERY = 15
_TURNS_PER_LOOK = 4


def main() -> int:
    values, identity = service.start(AGENT)
    wanted = Settings.of(values)
    settings = _as_built(wanted)
    RECORDS.mkdir(exist_ok=True, mode=0o700)
    service.store(_ACTIVE, {"layout": asdict(settings.layout), "job_space": settings.policy.job_space})

    node = Node(settings)
    warden = Warden(node)
    keeper = Keeper(node, warden)
    pending = not wanted.enabled or settings.layout != wanted.layout
    Server(node, warden).start()
    service.answer_modules(AGENT, Control(node, keeper, warden, identity, pending).commands(), FAULTS)
    threading.Thread(target=_look_around, args=(warden,), daemon=True).start()
    keeper.run(until_idle=pending)
    _ACTIVE.unlink()
    return 0 if wanted.enabled else TURNED_OFF


def _as_built(wanted: Settings) -> Settings:
    """What is built stays as it is while jobs stand on it, here and on the nodes that changed with this one."""
    active = service.load(_ACTIVE)
    if not active or (layout := Layout(**active["layout"])) == wanted.layout:
        return wanted
    space = wanted.policy.job_space
    both = {key: sorted({*space[key], *active["job_space"][key]}) for key in ("ranges", "derived")}
    return replace(wanted, layout=layout, policy=replace(wanted.policy, job_space=space | both))


def _look_around(warden: Warden) -> None:
    """What may wait for the startd or for DNS."""
    for turn in itertools.count(1):
        time.sleep(_NAME_EVERY)
        try:
            warden.name_jobs()
            if turn % _TURNS_PER_LOOK == 0:
                warden.look_around()
        except FAULTS as error:
            logging.error("%s", error)


if __name__ == "__main__":
    sys.exit(main())
