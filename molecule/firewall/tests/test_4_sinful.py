"""The addresses that live daemons of both versions print. The daemons here are apart from the pool's."""

import json

import pytest
from ansible_collections.larkpool.htcondor.plugins.filter.from_sinful import from_sinful
from ansible_collections.larkpool.htcondor.plugins.filter.to_sinful import to_sinful

from larkpool.lab import wait_until

CONFIG = """
LOCAL_DIR = /run/apart
LOG = $(LOCAL_DIR)
SPOOL = $(LOCAL_DIR)
LOCK = $(LOCAL_DIR)
USE_SHARED_PORT = false
NETWORK_INTERFACE = {host.address}, {host.address6}
PREFER_IPV4 = false
ADVERTISE_IPV4_FIRST = false
COLLECTOR_HOST = {host.address}:9701
ALLOW_READ = *
ALLOW_DAEMON = *
ALLOW_WRITE = *
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_USE_FAMILY_SESSION = false
MASTER_UPDATE_INTERVAL = 1
PRIVATE_NETWORK_NAME = rack 7
DAEMON_LIST = MASTER
MASTER.PRIVATE_NETWORK_INTERFACE = 127.0.0.1
MASTER.CCB_ADDRESS = {host.address}:9701, [{host.address6}]:9702
"""
APART = "systemd-run --collect --setenv=CONDOR_CONFIG=/run/apart/config"


@pytest.mark.parametrize("name", ["ap1", "cm1"], ids=["23.9", "25"])
def test_round_trips(lab, name):
    host = lab[name]
    host.write("/run/apart/config", CONFIG.format(host=host))
    host.run("chown condor /run/apart")

    def ads():
        command = "CONDOR_CONFIG=/run/apart/config condor_status -master -json"
        return [ad for ad in json.loads(host.out(command, check=False) or "[]") if ad["MyAddress"].count("#") == 2]

    try:
        for port in (9701, 9702):
            host.run(f"{APART} --unit=apart-{port} condor_collector -f -p {port} -local-name c{port}")
            wait_until(lambda port=port: host.out(f"ss -Hltn sport = {port}"), "a collector")
        host.run(f"{APART} --unit=apart-master condor_master -f")
        (ad,) = wait_until(ads, "the master to have two brokers", 60)
    finally:
        host.run("systemctl stop 'apart-*'")
    parts = from_sinful(ad["MyAddress"])
    assert parts["private_network"] == "rack 7"
    assert {each["address"] for each in parts["addrs"]} == {host.address, host.address6}
    assert parts["private_address"]["host"] == "127.0.0.1"
    assert {each["broker"]["port"] for each in parts["ccb"]} == {9701, 9702}
    for each in [ad, *json.loads(lab["cm1"].out("condor_status -any -json"))]:
        if "AddressV1" in each:
            for text in (each["MyAddress"], each["AddressV1"]):
                assert to_sinful(from_sinful(text)) == text
            assert to_sinful(each["MyAddress"], form="v1") == each["AddressV1"]
