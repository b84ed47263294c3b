"""The baseline: an ordinary reactive os-ken application. A flow's first packet comes here, and gets it a flow.

It has two advantages: no TLS, and it knows every job without being told. It removes no flow either.
"""

import zlib

from os_ken import cfg
from os_ken.base.app_manager import AppManager, OSKenApp
from os_ken.controller import ofp_event
from os_ken.controller.handler import MAIN_DISPATCHER, set_ev_cls
from os_ken.lib.packet import ipv4, ipv6, packet
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser


class Reactive(OSKenApp):
    OFP_VERSIONS = (ofp.OFP_VERSION,)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def on_packet(self, event):
        message, switch = event.msg, event.msg.datapath
        parsed, port = packet.Packet(message.data), message.match["in_port"]
        header = parsed.get_protocol(ipv4.ipv4) or parsed.get_protocol(ipv6.ipv6)
        side, address = ("dst", header.dst) if port == 1 else ("src", header.src)
        match = parser.OFPMatch(
            in_port=port, eth_type=parsed[0].ethertype, **{f"{header.protocol_name}_{side}": address}
        )
        actions = [parser.OFPActionSetQueue(zlib.crc32(address.encode()) % 4), parser.OFPActionOutput(3 - port)]
        to_do = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions)]
        switch.send_msg(parser.OFPFlowMod(switch, priority=100, match=match, instructions=to_do))
        switch.send_msg(parser.OFPPacketOut(switch, ofp.OFP_NO_BUFFER, port, actions, message.data))


if __name__ == "__main__":
    import os_ken.controller.controller  # noqa: F401 - It has the options.

    cfg.CONF(["--ofp-listen-host=127.0.0.1", "--ofp-tcp-listen-port=6633"])
    AppManager.run_apps(["reactive"])
