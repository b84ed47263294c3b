from types import SimpleNamespace

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_package import Package

INSTALLED = "23.9.6+dfsg-2.1"


@pytest.mark.parametrize(
    ("offered", "update", "stays"),
    [(f"{INSTALLED}+deb13u1", True, False), (f"{INSTALLED}+deb13u1", False, True), ("25.14.1+dfsg-1", True, True)],
)
def test_an_update_takes_fixes_but_no_new_series(offered, update, stays):
    repository = SimpleNamespace(available=lambda name: [offered])
    assert Package(repository, "distribution", "", "", update).is_wanted(INSTALLED, refresh=False) == stays
