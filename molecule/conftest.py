"""Fixtures for every scenario."""

import pytest
import testinfra

from larkpool.lab import Lab


@pytest.fixture(scope="session")
def inventory(request):
    """The inventory of the scenario whose tests are running."""
    scenarios = {item.path.relative_to(request.config.rootpath).parts[:2] for item in request.session.items}
    (scenario,) = (parts for parts in scenarios if parts[0] == "molecule")
    return request.config.rootpath.joinpath(*scenario, "inventory")


@pytest.fixture(scope="session")
def lab(inventory):
    """The scenario's converged lab. Molecule makes it; under plain pytest it is made here unless it is up."""
    lab = Lab()
    was_up = lab.state.exists()
    with lab.borrowed():
        lab.up(inventory)
        if not was_up:
            lab.converge()
        yield lab


@pytest.fixture(scope="session")
def infra(lab):
    """``infra("ep1")`` is testinfra's view of that host: files, services, sockets and packages."""
    return lambda name: testinfra.get_host(f"ssh://{name}", ssh_config=str(lab.ssh_config), controlpersist=0)
