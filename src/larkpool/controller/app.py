"""The Ryu application, and each switch's connection to it.

os-ken speaks OpenFlow on threads of its own. TLS ends in the event loop instead, because os-ken would read and write
one TLS socket from two threads at once, and would take any certificate of the authority for a switch's.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from os_ken.base.app_manager import AppManager, OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.controller import Datapath
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.controller.ofp_handler import OFPHandler
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from larkpool.controller import openflow

_PATIENCE = 15
_FIRST_XID, _LAST_XID = 1, 2**31
_REPLIES = [
    ofp_event.EventOFPBarrierReply,
    ofp_event.EventOFPErrorMsg,
    ofp_event.EventOFPFlowStatsReply,
    ofp_event.EventOFPPacketIn,
    ofp_event.EventOFPQueueStatsReply,
    ofp_event.EventOFPRoleReply,
    ofp_event.EventOFPTableStatsReply,
]


class RefusedError(Exception):
    """The switch answered a request with an error."""


class Larkpool(OSKenApp):
    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def on_handshake(self, event: Any) -> None:
        connection = event.datapath.socket.connection
        connection.loop.call_soon_threadsafe(connection.ready.set)

    @set_ev_cls(_REPLIES, MAIN_DISPATCHER)
    def on_reply(self, event: Any) -> None:
        connection = event.msg.datapath.socket.connection
        connection.loop.call_soon_threadsafe(connection.received, event.msg)


def start() -> None:
    parser.OFPFlowStatsReply.cls_stats_body_cls = openflow.Listed
    manager = AppManager.get_instance()
    # Its handlers do the handshake and answer echoes. Starting it would open os-ken's own listener.
    manager.instantiate(OFPHandler)
    manager.instantiate(Larkpool).start()


class _Pipe:
    """What os-ken takes for a switch's socket."""

    def __init__(self, connection: "Connection", writer: asyncio.StreamWriter) -> None:
        self.connection, self._writer = connection, writer
        self.incoming: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def recv(self, _size: int) -> bytes:
        return self.incoming.get()

    def sendall(self, data: bytes) -> None:
        self.connection.loop.call_soon_threadsafe(self._writer.write, bytes(data))

    def close(self, *_how: int) -> None:
        self.connection.loop.call_soon_threadsafe(self._writer.transport.abort)

    shutdown = close

    def setsockopt(self, *_option: int) -> None:
        """The event loop has set what os-ken would."""

    def settimeout(self, _seconds: float) -> None:
        """Requests have their own."""


class Connection:
    """For the event loop's thread. A request fails with TimeoutError if the switch falls silent."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.loop = asyncio.get_running_loop()
        self.ready = asyncio.Event()
        self.packet_ins = 0
        self._reader, self._writer = reader, writer
        self._pipe = _Pipe(self, writer)
        self._datapath = Datapath(self._pipe, writer.get_extra_info("peername"))
        self._xid = _FIRST_XID
        self._replies: dict[int, asyncio.Queue[Any]] = {}
        self._errors: dict[int, str] = {}

    async def pump(self) -> None:
        """Feed os-ken until the switch hangs up."""
        threading.Thread(target=self._serve, daemon=True, name="openflow").start()
        try:
            while data := await self._reader.read(1 << 16):
                self._pipe.incoming.put(data)
            raise ConnectionResetError("it has hung up")
        finally:
            self._pipe.incoming.put(b"")
            self._writer.transport.abort()
            self._datapath.close()
            # Its sending thread waits for a message, whatever the state.
            with contextlib.suppress(AttributeError):
                self._datapath.send(b"", close_socket=True)

    def _serve(self) -> None:
        # A message that os-ken can't handle ends this connection, not the controller.
        with contextlib.suppress(Exception):
            self._datapath.serve()

    def received(self, message: Any) -> None:
        if isinstance(message, parser.OFPPacketIn):
            self.packet_ins += 1
        elif message.xid in self._replies:
            self._replies[message.xid].put_nowait(message)
        elif isinstance(message, parser.OFPErrorMsg):
            self._errors[message.xid] = _reason(message)

    async def request(self, kind: Callable[..., Any], *arguments: Any, before: bytes = b"", **named: Any) -> list[Any]:
        """The reply, in as many parts as it has."""
        message = kind(self._datapath, *arguments, **named)
        message.set_xid(xid := self._take_xids(1))
        message.serialize()
        replies = self._replies[xid] = asyncio.Queue()
        self._writer.write(before + message.buf)
        parts: list[Any] = []
        try:
            while not parts or getattr(parts[-1], "flags", 0) & ofp.OFPMPF_REPLY_MORE:
                async with asyncio.timeout(_PATIENCE):
                    parts.append(await replies.get())
                if isinstance(parts[-1], parser.OFPErrorMsg):
                    raise RefusedError(_reason(parts[-1]))
        finally:
            del self._replies[xid]
        return parts

    async def change_flows(
        self, table: int, changes: Sequence[tuple[openflow.Key, int, bytes | None]]
    ) -> dict[int, str]:
        """Returns once the switch has made them, with its reason for each that it refused, by index."""
        first = self._take_xids(len(changes))
        messages = [
            openflow.flow_mod(xid, table, cookie, key, to_do) for xid, (key, cookie, to_do) in enumerate(changes, first)
        ]
        self._errors.clear()
        await self.request(parser.OFPBarrierRequest, before=b"".join(messages))
        return {xid - first: reason for xid, reason in self._errors.items() if 0 <= xid - first < len(changes)}

    def _take_xids(self, count: int) -> int:
        first = self._xid if self._xid < _LAST_XID else _FIRST_XID
        self._xid = first + count
        return first


def _reason(error: Any) -> str:
    if error.type == ofp.OFPET_EXPERIMENTER:
        return f"error {error.exp_type} of the vendor {error.experimenter:#x}"
    return str(ofp.ofp_error_code_to_str(error.type, error.code)).partition("(")[0]
