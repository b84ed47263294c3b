KNOCK = "timeout 3 bash -c ': </dev/tcp/10.77.0.12/{}'"


def test_the_firewall_opens_the_plan_and_leaves_nothing_behind(lab, converge):
    node, before = lab["ep1"], lab["ep1"].out("nft list ruleset")
    node.run("systemd-run --collect --unit=stray --socket-property=ListenStream=8000 sleep 60")
    try:
        converge("ep1", variables={"host_firewall_enabled": True})
        assert lab["ap1"].ok(KNOCK.format(9618)) and not lab["ap1"].ok(KNOCK.format(8000))
    finally:
        converge("ep1")
    assert lab["ap1"].ok(KNOCK.format(8000))
    node.run("systemctl stop stray.socket stray.service")
    assert node.out("nft list ruleset") == before


def test_the_filters_rebuild_a_live_address(lab, slot):
    address = slot("ep2", "MyAddress")
    message = "{{ address | larkpool.htcondor.from_sinful | larkpool.htcondor.to_sinful }}"
    assert lab.module("cm1", "debug", {"msg": message}, variables={"address": address}).result("cm1")["msg"] == address
