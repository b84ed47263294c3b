"""What can be tried only before the other files' jobs are in the queue."""


def test_a_spool_that_is_not_shared_is_refused(lab, pool):
    run = pool.converge("ap2", variables={"pool_failover_spool": "/srv/spool"}, check=False)
    assert "/srv/spool is not shared" in run.result("ap2")["msg"]
    assert not lab["ap2"].out("find /srv -maxdepth 1 -name spool -o -name '.larkpool*'")
