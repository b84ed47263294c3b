"""Default and maximum requests and walltime, and what a change of policy does to jobs that are already there."""

IDLE, RUNNING, HELD = 1, 2, 5


def test_defaults_fill_in_only_what_a_job_leaves_out(pool):
    (ad,) = pool.jobs(pool.submit("user1", "hold = true", "request_disk = 7MB"))
    assert (ad["RequestMemory"], ad["RequestDisk"]) == (200, 7168)
    (ad,) = pool.jobs(pool.submit("user1", "hold = true"))
    assert (ad["RequestDisk"], ad.get("AllowedJobDuration")) == (5120, None)


def test_a_request_above_the_maximum_is_refused_with_both_numbers(pool):
    for line, message in {
        "request_cpus = 3": "request_cpus is 3, above this pool's maximum of 2",
        "request_cpus = 1 + RequestMemory / 100": "request_cpus is 3, above",
        "+_condor_RequestCpus = 4": "request_cpus is 4, above",
        "request_gpus = 1": "request_gpus is 1, above this pool's maximum of 0",
        "request_memory = 2GB": "request_memory is 2048 MB, above this pool's maximum of 1000 MB",
        "request_disk = 2GB": "above this pool's maximum of 1 GB",
    }.items():
        assert message in pool.try_submit("user1", line, "+LarkpoolMaxCpus = 99").stderr


def test_no_expression_or_edit_gets_more(pool):
    by_machine = pool.submit("user1", "request_cpus = isUndefined(TARGET.Cpus) ? 1 : 3")
    edited = pool.submit("user1", "hold = true")
    assert not pool.host.ok(["condor_qedit", edited, "LarkpoolMaxMemory", "9000"], user="user1")
    pool.host.run(f"condor_qedit {edited} RequestMemory 5000 && condor_release {edited}", user="user1")
    pool.wait_for(pool.submit("user2", "request_cpus = 2", "request_memory = 1000"), RUNNING)
    (ad,) = pool.wait_for(edited, HELD)
    assert "request_memory is 5000 MB, above" in ad["HoldReason"]
    pool.wait_two_cycles()
    assert [ad.get("NumShadowStarts", 0) for ad in pool.jobs(by_machine, edited)] == [0, 0]
    pool.host.run(f"condor_qedit {edited} RequestMemory 900 && condor_release {edited}", user="user1")
    pool.wait_for(edited, RUNNING)


def test_a_slot_that_was_cut_too_large_refuses_the_job(pool):
    """As when a request that depends on chance is small for START and large when the slot is cut."""
    start = pool.host.out("condor_config_val -startd START")
    job = "[RequestMemory = 1; LarkpoolMaxMemory = 1000; LarkpoolMaxGPUs = 0]"
    for slot, verdict in {"Memory = 1024; GPUs = 0": "true", "Memory = 1025": "false", "GPUs = 1": "false"}.items():
        ads = f"[MY = [DynamicSlot = true; {slot}]; TARGET = {job}]"
        assert pool.host.out(["classad_eval", "-quiet", ads, start]).split()[-1] == verdict


def test_a_stricter_policy_binds_new_jobs_and_spares_those_in_the_queue(pool):
    running = pool.submit("user1", "request_cpus = 2")
    waiting = pool.submit("user1", "request_cpus = 2", "hold = true")
    factory = pool.submit("user1", "accounting_group = atlas", "max_materialize = 1", "requirements = false", count=2)
    pool.wait_for(running, RUNNING)
    pool.wait_for(factory, IDLE)
    stricter = {
        "pool_projects": [{"name": "cms", "members": ["user1"]}],
        "pool_max_cpus": 1,
        "pool_default_walltime": "3s",
        "pool_max_walltime": "5s",
    }
    try:
        pool.lab.converge(variables=stricter)
        pool.wait_two_cycles()
        assert "maximum walltime of 5s" in pool.try_submit("user1", "allowed_job_duration = 6").stderr
        assert "not in the project" in pool.try_submit("user1", "accounting_group = atlas").stderr
        plain = pool.submit("user1")
        dodger = pool.submit("user1", "hold = true")
        assert not pool.host.ok(["condor_qedit", dodger, "LarkpoolMaxWalltime", "9999"], user="user1")
        pool.host.run(
            f"condor_qedit {dodger} AllowedJobDuration 9999 && condor_release {dodger} {waiting}", user="user1"
        )
        pool.host.run(["condor_rm", f"{factory}.0"], user="user1")

        assert pool.jobs(plain)[0]["AllowedJobDuration"] == 3
        pool.wait_for(plain, HELD)
        assert "maximum walltime" in pool.wait_for(dodger, HELD)[0]["HoldReason"]
        assert pool.wait_for(f"{factory}.1", IDLE)[0]["LarkpoolProject"] == "cms"
        for cluster in (running, waiting):
            (ad,) = pool.wait_for(cluster, RUNNING)
            assert (ad["LarkpoolProject"], ad["NumShadowStarts"]) == ("atlas", 1)
    finally:
        pool.lab.converge()
        pool.wait_two_cycles()
