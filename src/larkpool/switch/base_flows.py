"""The flows that forward with no controller: everything crosses, and what keeps the link up has a queue to itself."""

import zlib

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_bridge import SITE_PORT, WAN_PORT
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import CONTROL, FIXED_NUMBERS, UNCLASSIFIED

from larkpool.shared.bridge import Bridge

_TAG, _TAG_MASK = 0x4B << 56, 0xFF << 56
# The controller's flows lie between these two.
_BELOW, _ABOVE = 2, 1000
_BGP, _OSPF, _VRRP, _BFD = 179, 89, 112, 3784
_NEIGHBOUR_DISCOVERY = range(133, 138)


class BaseFlows:
    def __init__(self, in_dscp: bool) -> None:
        self._listed: set[str] | None = None
        matches = {"priority=1,ip": UNCLASSIFIED, "priority=1,ipv6": UNCLASSIFIED}
        matches |= {f"priority={_ABOVE},icmp6,icmp_type={kind}": CONTROL for kind in _NEIGHBOUR_DISCOVERY}
        for ip, tcp, udp in (("ip", "tcp", "udp"), ("ipv6", "tcp6", "udp6")):
            kinds = [f"{ip},nw_proto={_OSPF}", f"{ip},nw_proto={_VRRP}", f"{udp},tp_dst={_BFD}"]
            kinds += [f"{tcp},tp_{end}={port}" for port in (_BGP, OPENFLOW_PORT, REPORT_PORT) for end in ("src", "dst")]
            matches |= {f"priority={_BELOW},{kind}": CONTROL for kind in kinds}
        self._flows = []
        for source, target in ((SITE_PORT, WAN_PORT), (WAN_PORT, SITE_PORT)):
            self._flows.append(f"priority=0,in_port={source},actions=set_queue:{FIXED_NUMBERS[CONTROL]},{target}")
            for match, queue in matches.items():
                mark = f"set_field:{FIXED_NUMBERS[queue]}->ip_dscp," * in_dscp
                self._flows.append(f"{match},in_port={source},actions=set_queue:{FIXED_NUMBERS[queue]},{mark}{target}")
        self._cookie = _TAG | zlib.crc32(repr(self._flows).encode())

    def drift(self, bridge: Bridge) -> list[str]:
        return [] if self._list(bridge) == self._listed else ["the flows that forward were changed"]

    def _list(self, bridge: Bridge) -> set[str]:
        return set(bridge.ofctl("dump-flows", "--no-stats", f"cookie={self._cookie:#x}/-1").splitlines())

    def ensure(self, bridge: Bridge) -> None:
        """In one step, so that no packet meets a half-filled table."""
        lines = [
            f"delete cookie={_TAG:#x}/{_TAG_MASK:#x}",
            *(f"add cookie={self._cookie:#x},{flow}" for flow in self._flows),
        ]
        bridge.ofctl("add-flows", "-", "--bundle", lines=lines)
        self._listed = self._list(bridge)
