"""The controller's two TLS ports and its socket for modules, and who gets what on each."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Authority, Holder, Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import (
    CONTROLLER,
    OPENFLOW_PORT,
    REPORT_PORT,
    SWITCH,
    DaemonError,
)

from larkpool.controller import app
from larkpool.controller.overview import Overview, Row
from larkpool.controller.registry import Registry
from larkpool.controller.sessions import Sessions, read
from larkpool.controller.settings import Settings
from larkpool.controller.standby import Standby
from larkpool.controller.switch import Switch
from larkpool.shared import protocol, service
from larkpool.shared.protocol import ProtocolError

log = logging.getLogger(__name__)

_HANDSHAKE_PATIENCE = 10
_REPEAT_AFTER = 60
_INFO_PATIENCE = 120
_CHECK_CERTIFICATE_EVERY = 3600
Streams = Callable[[Holder, asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Server:
    def __init__(self, settings: Settings, started_with: Row, identity: Identity, authority: Authority) -> None:
        self._settings, self._started_with, self._identity, self._authority = (
            settings,
            started_with,
            identity,
            authority,
        )
        registry = Registry(settings)
        self._switches = {name: Switch(name, each, registry.tables[name]) for name, each in settings.switches.items()}
        self._sessions = Sessions(settings, registry, self._switches, authority)
        self._overview = Overview(settings, registry, self._sessions, self._switches)
        self._issued = identity.certificate.stat().st_ino
        self._standby = Standby(settings, protocol.tls_context(identity))
        self._last_fault: dict[str, str] = {}

    async def run(self) -> None:
        """Returns when the controller should start afresh."""
        loop = asyncio.get_running_loop()
        app.start()
        for port, handler in ((OPENFLOW_PORT, self._serve_switch), (REPORT_PORT, self._serve_host)):
            await self._listen(port, handler)

        def from_thread(command: Callable[..., Coroutine[Any, Any, Row]]) -> Callable[..., Row]:
            return lambda **arguments: asyncio.run_coroutine_threadsafe(command(**arguments), loop).result()

        service.answer_modules(CONTROLLER, {"status": from_thread(self._status), "info": from_thread(self._info)})
        tasks = map(asyncio.create_task, (self._standby.run(), self._lead(), self._keep_certificate()))
        done, _ = await asyncio.wait(list(tasks), return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def _lead(self) -> None:
        await self._standby.active.wait()
        await self._sessions.run()

    async def _keep_certificate(self) -> None:
        """Returns once there is a new one, from here or from the role."""
        while True:
            if await asyncio.to_thread(self._identity.is_due):
                self._identity.renew_here(Holder(CONTROLLER.name, self._settings.name), self._authority)
            for _ in range(_CHECK_CERTIFICATE_EVERY):
                if self._has_new_certificate():
                    return
                await asyncio.sleep(1)

    def _has_new_certificate(self) -> bool:
        return self._identity.certificate.stat().st_ino != self._issued

    async def _listen(self, port: int, handler: Streams) -> None:
        told: dict[str, float] = {}

        class Handshake(ssl.SSLObject):
            """asyncio keeps quiet about one that fails."""

            def do_handshake(self) -> None:
                try:
                    super().do_handshake()
                except ssl.SSLError as error:
                    cause = getattr(error, "verify_message", None) or error.reason
                    if cause and time.monotonic() >= told.get(cause, 0):
                        told[cause] = time.monotonic() + _REPEAT_AFTER
                        log.warning("refused a connection to port %d: %s", port, cause)
                    raise

        context = protocol.tls_context(self._identity, serving=True)
        context.sslobject_class = Handshake

        async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            holder = Holder.from_names(writer.get_extra_info("peercert").get("subjectAltName", ()))
            try:
                await handler(holder, reader, writer)
            except (ProtocolError, OSError) as error:
                who, fault = f"{holder.kind}:{holder.name}", str(error) or "it has fallen silent"
                if self._last_fault.get(who) != fault and holder.kind != CONTROLLER.name:
                    log.warning("%s is cut off: %s", who, fault)
                self._last_fault[who] = fault
                if isinstance(error, ProtocolError) and port == REPORT_PORT:
                    writer.write(protocol.encode("refused", {"reason": fault}))
            except asyncio.CancelledError:
                pass  # The same host has connected again.
            finally:
                writer.close()

        await asyncio.start_server(
            serve,
            self._settings.listen or None,
            port,
            ssl=context,
            ssl_handshake_timeout=_HANDSHAKE_PATIENCE,
            ssl_shutdown_timeout=_HANDSHAKE_PATIENCE,
            limit=protocol.MAX_MESSAGE,
            backlog=4096,
        )

    async def _serve_switch(self, holder: Holder, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if holder.kind != SWITCH.name or holder.name not in self._switches:
            raise ProtocolError("it is not one of this controller's switches")
        connection = app.Connection(reader, writer)
        await self._switches[holder.name].serve(connection, self._standby.active, lambda: bool(self._sessions.by_host))

    async def _serve_host(self, holder: Holder, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if holder.kind == CONTROLLER.name and holder.name in self._settings.controllers:
            message = await asyncio.wait_for(read(reader), protocol.DEAD_AFTER)
            reply: Row = {"active_since": self._standby.active_since}
            if message["type"] == "info":
                try:
                    reply = {"result": await self._overview.info(**message["arguments"])}
                except (ValueError, TypeError, KeyError) as error:
                    reply = {"error": str(error)}
            writer.write(protocol.encode("reply", reply))
            await asyncio.wait_for(reader.read(1), _INFO_PATIENCE)
        elif self._standby.active.is_set():
            await self._sessions.serve(holder, reader, writer)
        else:
            writer.write(protocol.encode("standby"))

    async def _status(self, survey: bool = False, mend: bool = False) -> Row:
        drift, health = [], self._overview.health()
        for switch in self._switches.values() if survey else ():
            with contextlib.suppress(app.RefusedError, TimeoutError):
                drift += await switch.survey(mend)
        warnings = [
            f"the controller {name} does not answer {self._settings.name}: {state['fault']}"
            for name, state in self._standby.others.items()
            if "fault" in state and survey
        ]
        for each in health["switches"]:
            if each["refused"]:
                first = each["refused"][0]
                warnings.append(
                    f"{each['name']} refuses {each['flows_refused']} flows, such as {first['flow']}: {first['reason']}"
                )
            if each["flows_without_room"]:
                warnings.append(
                    f"{each['name']} has no room for {each['flows_without_room']} flows: see sdn_switch_table_size"
                )
            if each["problem"] and survey and self._standby.active.is_set():
                warnings.append(f"the switch {each['name']} is not being programmed: {each['problem']}")
        refusals = [f"{name} says: {each['reason']}" for name, each in self._standby.others.items() if "reason" in each]
        settled = bool(self._standby.leader) and not self._has_new_certificate()
        state = {
            "problem": "" if settled else "; ".join(["no controller is active yet", *refusals]),
            "passing": False,
            "settled": settled,
        }
        return {
            **self._started_with,
            **state,
            **health,
            "active": self._standby.leader,
            "warnings": warnings,
            "drift": drift,
        }

    async def _info(self, **arguments: Any) -> Row:
        if self._standby.active.is_set():
            return await self._overview.info(**arguments)
        if not self._standby.leader:
            raise DaemonError("no controller is active yet: try again in a few seconds")
        reply = await self._standby.call(self._standby.leader, "info", _INFO_PATIENCE, arguments=arguments)
        if "result" not in reply:
            raise DaemonError(reply.get("error") or reply.get("reason"))
        return dict(reply["result"])
