"""Simulated node agents, each on a TLS connection of its own. Takes a command a line, and answers in JSON.

agents.py CONTROLLER CERTIFICATES NODES JOBS_EACH
"""

import asyncio
import collections
import contextlib
import gc
import itertools
import json
import random
import ssl
import sys
import time

PROJECTS = ("cms", "atlas", "lhcb", "other")
ADDRESSES = 250


def subnets(node):
    return f"10.{100 + node // 256}.{node % 256}.", f"fd00:0:0:{node:x}::"


class Agent:
    def __init__(self, node, jobs):
        self.node, self.ids = node, itertools.count()
        self.free = collections.deque(range(2, ADDRESSES))
        self.jobs = dict(self.new_job() for _ in range(jobs))
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.load_verify_locations(f"{sys.argv[2]}/authority.pem")
        self.context.load_cert_chain(f"{sys.argv[2]}/ep{node}.pem", f"{sys.argv[2]}/key.pem")
        self.in_step, self.waiting = asyncio.Event(), collections.deque()
        self.wishes, self.has_peers = {}, asyncio.Event()

    def new_job(self):
        index, (four, six), number = self.free.popleft(), subnets(self.node), next(self.ids)
        entry = {"kind": "job", "user": f"user{number % 50}@scale.test", "project": random.choice(PROJECTS)}
        entry |= {"job": f"{number}.0", "global_job_id": f"ap1#{number}.0#1798908482", "slot": f"slot1_{index}@ep"}
        return f"job:{index}", entry | {"addresses": [f"{four}{index}", f"{six}{index:x}"], "block": "", "rules": []}

    def update(self, put, drop, full=False):
        self.writer.write(
            json.dumps({"type": "update", "version": 1, "full": full, "put": put, "drop": drop}).encode() + b"\n"
        )
        self.waiting.append(done := asyncio.get_running_loop().create_future())
        return done

    def turn_over(self):
        """The oldest job ends, and a new one starts."""
        del self.jobs[old := next(iter(self.jobs))]
        key, self.jobs[key] = self.new_job()
        self.free.append(int(old[4:]))
        return self.update({key: self.jobs[key]}, [old])

    async def run(self):
        """Reconnects at the pace of a real agent."""
        while True:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                reader, self.writer = await asyncio.open_connection(
                    sys.argv[1], 6654, ssl=self.context, server_hostname="larkpool-controller", limit=16 << 20
                )
                if b"welcome" in await reader.readuntil():
                    self.waiting.clear()
                    self.update(self.jobs | self.wishes, [], full=True).add_done_callback(lambda _: self.in_step.set())
                    while True:
                        if (line := await reader.readuntil()).startswith(b'{"type":"peers"'):
                            self.has_peers.set()
                        elif (reply := json.loads(line))["type"] == "done":
                            assert not reply["refused"], reply
                            self.waiting.popleft().set_result(time.perf_counter())
            self.in_step.clear()
            self.has_peers.clear()
            await asyncio.sleep(random.uniform(0.2, 0.8))

    async def ping(self):
        while True:
            await asyncio.sleep(random.uniform(4, 6))
            if self.in_step.is_set():
                self.writer.write(b'{"type":"ping"}\n')


async def paced(agents, rate, seconds):
    """Each time counts from when the job was due, so a slow controller can't hide behind a slowed sender."""
    start, sent = time.perf_counter(), []
    for number in range(int(rate * seconds)):
        if (due := start + number / rate) > time.perf_counter():
            await asyncio.sleep(due - time.perf_counter())
        sent.append((due, random.choice(agents).turn_over()))
    times = sorted([(await done - due) * 1000 for due, done in sent])
    return {
        "rate": len(sent) / (time.perf_counter() - start),
        "p50": times[len(times) // 2],
        "p99": times[len(times) * 99 // 100],
    }


async def flat_out(agents, seconds):
    async def churn(agent):
        count = 0
        while time.perf_counter() - start < seconds:
            await agent.turn_over()
            count += 1
        return count

    start = time.perf_counter()
    return {"rate": sum(await asyncio.gather(*map(churn, agents))) / (time.perf_counter() - start)}


async def in_step(agents):
    for agent in agents:
        await (agent.has_peers if agent.wishes else agent.in_step).wait()
    return {}


async def isolate(agents):
    """From now on every agent asks for the addresses of all other jobs."""
    for agent in agents:
        agent.wishes = {"peers": {"kind": "peers"}}
        agent.update(agent.wishes, [])
    return await in_step(agents)


async def main():
    asyncio.sslproto.SSLProtocol.max_size = 16384
    agents = [Agent(node, int(sys.argv[4])) for node in range(int(sys.argv[3]))]
    tasks = [asyncio.create_task(work) for agent in agents for work in (agent.run(), agent.ping())]
    gc.disable()
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *numbers = line.split()
        command = {"paced": paced, "flat_out": flat_out, "in_step": in_step, "isolate": isolate}[name]
        print(json.dumps(await command(agents, *map(float, numbers))), flush=True)
        gc.collect()
    for task in tasks:
        task.cancel()


if __name__ == "__main__":
    asyncio.run(main())
