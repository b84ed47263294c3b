"""The alternative: CNI's bridge, host-local and bandwidth plugins, called as a container runtime calls them."""

import contextlib
import json
import subprocess

PLUGINS = "/usr/lib/cni"
SUBNET = "10.79.0.0/22"
NETWORK = {"cniVersion": "1.0.0", "name": "bench"}
BRIDGE = {
    **NETWORK,
    "type": "bridge",
    "bridge": "cni0",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": SUBNET, "dataDir": "/run/cni-bench"},
}


def _call(command, name, config):
    environment = {
        "CNI_COMMAND": command,
        "CNI_CONTAINERID": name,
        "CNI_NETNS": f"/run/netns/{name}",
        "CNI_IFNAME": "eth0",
        "CNI_PATH": PLUGINS,
    }
    plugin, text = f"{PLUGINS}/{config['type']}", json.dumps(config).encode()
    return subprocess.run([plugin], input=text, env=environment, stdout=subprocess.PIPE, check=True).stdout


def _bandwidth(mbit):
    # The same burst as Larkpool's queues: 10 ms.
    limits = {
        f"{way}{key}": mbit * scale
        for way in ("ingress", "egress")
        for key, scale in (("Rate", 10**6), ("Burst", 10**4))
    }
    return {**NETWORK, "type": "bandwidth", **limits}


def namespace(action, name):
    subprocess.run(["ip", "netns", action, name], check=True)


def add(name, mbit):
    _call("ADD", name, {**_bandwidth(mbit), "prevResult": json.loads(_call("ADD", name, BRIDGE))})


def delete(name):
    for config in (_bandwidth(1), BRIDGE):
        # A plugin fails when devices vanish while it lists them. A runtime tries again.
        for _ in range(50):
            with contextlib.suppress(subprocess.CalledProcessError):
                _call("DEL", name, config)
                break
    namespace("delete", name)
