"""A child collector, and the role pool_failover as far as one access point goes. The scenario failover has the rest."""

from larkpool.lab import wait_until


def test_a_worker_moves_to_a_child_collector_and_back(lab, converge, slot):
    converge("cm1:ep1", variables={"pool_child_collectors": 1})
    try:
        wait_until(lambda: slot("ep1", "AuthenticatedIdentity").startswith("condor@"), "a forwarded ad")
    finally:
        converge("ep1")
        wait_until(
            lambda: "sock=" not in lab["cm1"].out("condor_status -master -af LarkpoolCollectors"), "ep1 to leave"
        )
        converge("cm1")
    assert not lab["cm1"].ok("condor_config_val COLLECTOR1")


def test_a_spool_that_no_other_host_vouches_for_is_refused(lab, converge):
    run = converge("ap1", variables={"pool_failover_name": "submit", "pool_failover_spool": "/home/spool"}, check=False)
    assert "no other host of submit" in run.result("ap1")["msg"]
    assert not run.changed and not lab["ap1"].out("find /home -maxdepth 1 -name spool -o -name '.larkpool*'")
