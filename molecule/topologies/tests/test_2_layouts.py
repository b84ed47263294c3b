"""Layouts that can't be part of the mixed pool, each in a lab of its own."""


def test_an_ipv6_pool_without_dns_whose_workers_have_no_way_out(layout, prove, advertised):
    with layout("ipv6_without_dns") as lab:
        assert not lab["ep1"].ok("getent hosts cm1")
        assert not lab["ep1"].out("ip -4 route show default")
        assert not advertised(lab, "ep1").ccb
        proof = prove(lab, "ap1", "ep1")
        proof.job.wait_running()
        assert proof.shell() == "sent"
        proof.finish()
        lab.playbook("larkpool.htcondor.doctor")


def test_an_access_point_behind_nat_with_a_forwarded_manager(layout, prove, advertised):
    with layout("hidden_access_point") as lab:
        assert [broker.host for broker, _ in advertised(lab, "ap1").ccb] == ["203.0.113.3"]
        assert {address for address, _ in advertised(lab, "ep1").addrs} == {lab["ep1"].address, lab["ep1"].address6}
        prove(lab, "ap1", "ep1").finish()
        lab.playbook("larkpool.htcondor.doctor")
