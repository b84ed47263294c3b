"""Raw packets across the switch, between the wire's ends of its two ports.

packets.py SITE_END WAN_END first SECONDS    the first packets of new jobs, as fast as they get through
packets.py SITE_END WAN_END steady           a packet a millisecond from a known job, until the input ends
"""

import itertools
import json
import select
import socket
import struct
import sys
import time

MACS = bytes.fromhex("027700009901027700009902")
WINDOW = 64


def frame(source, destination):
    udp = struct.pack("!HHHH", 9, 9, 28, 0) + b"larkpool-bench".ljust(20)
    if len(source) == 4:
        return MACS + b"\x08\x00" + struct.pack("!BBHIBBH", 0x45, 0, 48, 0, 64, 17, 0) + source + destination + udp
    return MACS + b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, 28, 17, 64) + source + destination + udp


def open_end(name):
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    end.setsockopt(263, 23, 1)  # PACKET_IGNORE_OUTGOING
    end.setsockopt(socket.SOL_SOCKET, 33, 8 << 20)  # SO_RCVBUFFORCE
    end.bind((name, 0))
    return end


def arrivals(ends, patience):
    return sum(b"larkpool-bench" in end.recv(2000) for end in select.select(ends, [], [], patience)[0])


def first(site, wan, seconds):
    """A job needs four flows: one each way for each IP version."""

    def frames():
        for number in itertools.count():
            for job, far in (((10 << 24 | 200 << 16) + number, 0xC0000201), ((0xFD01 << 112) + number, 0xFD02 << 112)):
                job, far = (each.to_bytes(4 if job < 2**32 else 16) for each in (job, far))
                yield from ((site, frame(job, far)), (wan, frame(far, job)))

    start, through, waiting, source = time.perf_counter(), 0, 0, frames()
    while time.perf_counter() - start < seconds:
        for end, data in itertools.islice(source, WINDOW - waiting):
            end.send(data)
        count = arrivals([site, wan], 1)
        through, waiting = through + count, WINDOW - count
    return {"rate": through / 4 / (time.perf_counter() - start)}


def steady(site, wan):
    data, sent, through = frame(socket.inet_aton("10.100.0.2"), socket.inet_aton("192.0.2.1")), 0, 0
    while not select.select([sys.stdin], [], [], 0.001)[0]:
        sent += bool(site.send(data))
        through += arrivals([wan], 0)
    deadline = time.monotonic() + 2
    while through < sent and time.monotonic() < deadline:
        through += arrivals([wan], 0.1)
    return {"sent": sent, "lost": sent - through}


if __name__ == "__main__":
    ends = map(open_end, sys.argv[1:3])
    print(json.dumps({"first": first, "steady": steady}[sys.argv[3]](*ends, *map(float, sys.argv[4:]))))
