"""Jobs of both users on every node, and views of the nodes' rules and the switch's flows."""

import pytest
from sdn_fixtures import *  # noqa: F403
from sdn_fixtures import Tenant, ask_daemon

from larkpool.lab import wait_until


@pytest.fixture(scope="session")
def tenants(lab, world, in_step):
    """A job of each user on each node: ``tenants["ep1", "user1"]``."""
    started = {(node, user): Tenant(lab, node, user) for node in ("ep1", "ep2", "ep3") for user in ("user1", "user2")}
    try:
        yield {key: tenant.wait() for key, tenant in started.items()}
    finally:
        for tenant in started.values():
            tenant.end()


@pytest.fixture
def policy(lab):
    """Calls network_policy on every node, and lifts the rules afterwards."""
    made = []

    def call(**arguments):
        made.append(arguments)
        return lab.module("execute_points", "larkpool.htcondor.network_policy", arguments)

    yield call
    for node in ("ep1", "ep2", "ep3"):
        for rule in (
            ask_daemon(lab[node], "agent", "policy", job="", user="", project="", destination=None)["rules"]
            if made
            else ()
        ):
            lifted = {**rule, "allow": [], "everyone": not (rule["users"] or rule["projects"])}
            ask_daemon(lab[node], "agent", "rule", rule=lifted, present=False, apply=True)


@pytest.fixture(scope="session")
def flows(lab):
    """The controller's flows on the switch."""
    command = "ovs-ofctl -O OpenFlow13 --no-stats dump-flows lark-wan cookie=0x4c00000000000000/0xff00000000000000"
    return lambda: set(map(str.strip, lab["core"].out(command).splitlines()))


@pytest.fixture(scope="session")
def steady_flows(tenants, in_step, flows):
    """The flows, once the jobs and transfers of earlier tests have gone."""

    def get():
        wait_until(lambda: (found := in_step())["job_count"] == len(tenants) and not found["transfers"], "quiet")
        return flows()

    return get
