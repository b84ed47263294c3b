"""Run the controller."""

import asyncio
import asyncio.sslproto
import gc
import logging
import os

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Authority, Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER

from larkpool.controller.server import Server
from larkpool.controller.settings import Settings
from larkpool.shared import service


async def main() -> None:
    values, started_with = service.start(CONTROLLER)
    logging.getLogger("os_ken").setLevel(logging.WARNING)
    # Each connection has a buffer of this size, by default 256 kB.
    asyncio.sslproto.SSLProtocol.max_size = 32768
    # A full collection stops everything for as long as it takes to walk every claim.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    status = 0
    try:
        await Server(Settings.of(values), started_with, Identity(CONTROLLER.name), Authority()).run()
    except Exception:
        logging.exception("the controller has failed")
        status = 1
    # os-ken's threads never end.
    os._exit(status)


if __name__ == "__main__":
    asyncio.run(main())
