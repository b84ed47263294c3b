"""Which of several controllers is active. Hosts report to that one alone, and it makes itself the switches' master."""

import asyncio
import logging
import ssl
import time
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import SERVER_NAME
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import REPORT_PORT

from larkpool.controller.sessions import read
from larkpool.controller.settings import Settings
from larkpool.shared import protocol
from larkpool.shared.protocol import Message

log = logging.getLogger(__name__)

_PATIENCE = 5
_LOOK_EVERY = 0.5


class Standby:
    def __init__(self, settings: Settings, context: ssl.SSLContext) -> None:
        self._settings, self._context = settings, context
        self.active = asyncio.Event()
        self.active_since = 0.0
        self.others: dict[str, Message] = {}
        """What each last said of itself, or its ``fault``."""

    @property
    def leader(self) -> str:
        """The active controller's name, if one is known."""
        if self.active.is_set():
            return self._settings.name
        return next((name for name, state in self.others.items() if state.get("active_since")), "")

    async def run(self) -> None:
        """Returns when this controller must give way. It then starts afresh, as a standby."""
        names = list(self._settings.controllers)
        preferred = names[: names.index(self._settings.name)]
        names.remove(self._settings.name)
        while True:
            self.others = dict(zip(names, await asyncio.gather(*map(self._state_of, names)), strict=True))
            if not self.leader and all("fault" in self.others[name] for name in preferred):
                log.info("this controller is now the active one")
                self.active_since = time.time()
                self.active.set()
            # The later one took over because this one did not answer, so the hosts have gone there too.
            if self.active_since and any(
                each.get("active_since", 0) > self.active_since for each in self.others.values()
            ):
                log.warning("another controller has taken over")
                return
            await asyncio.sleep(_LOOK_EVERY if names else 3600)

    async def _state_of(self, name: str) -> Message:
        try:
            return await self.call(name, "state", _PATIENCE)
        except (OSError, ValueError) as error:
            return {"fault": str(error) or "it does not answer"}

    async def call(self, name: str, kind: str, patience: float, **fields: Any) -> Message:
        async with asyncio.timeout(patience):
            reader, writer = await asyncio.open_connection(
                self._settings.controllers[name],
                REPORT_PORT,
                ssl=self._context,
                server_hostname=SERVER_NAME,
                limit=8 * protocol.MAX_MESSAGE,
            )
            try:
                writer.write(protocol.encode(kind, fields))
                return await read(reader)
            finally:
                writer.transport.abort()
