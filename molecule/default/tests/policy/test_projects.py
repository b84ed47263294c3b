"""Projects: who a job is charged to, and what the negotiator gives each project."""

from larkpool.lab import wait_until

IDLE, RUNNING = 1, 2
FACTORY = "max_materialize = 1\nrequirements = false"


def charged(pool, cluster):
    (ad,) = wait_until(lambda: pool.jobs(cluster), f"a job of cluster {cluster}", interval=0.2)
    return ad["LarkpoolProject"], ad.get("AccountingGroup")


def test_a_job_is_charged_to_its_owner_whatever_it_claims(pool):
    cases = [
        ("user1", [], ("atlas", "atlas.user1")),
        ("user1", ["accounting_group = CMS"], ("cms", "cms.user1")),
        ("user1", ["accounting_group = cms", FACTORY], ("cms", "cms.user1")),
        ("user1", ["accounting_group = cms", "accounting_group_user = user2"], ("cms", "cms.user1")),
        ("user1", ['+AccountingGroup = "cms.user2"'], ("cms", "cms.user1")),
        ("user1", ["nice_user = true"], ("atlas", "atlas.user1")),
        ("user2", ['+LarkpoolProject = "atlas"', "+AccountingGroup = AccountingGroup"], ("cms", "cms.user2")),
        ("user2", ["accounting_group = atlas", "+DAGManJobId = 1"], ("cms", "cms.user2")),
        ("user3", [], ("", "no_project.user3")),
        ("user3", ["accounting_group_user = atlas.user1"], ("", "no_project.user3")),
        ("user3", ["nice_user = true", "accounting_group_user = user1"], ("", "nice-user.user3")),
        ("atlas.user1", [], ("", "no_project.atlas.user1")),
    ]
    found = [(user, lines, charged(pool, pool.submit(user, "hold = true", *lines))) for user, lines, _ in cases]
    assert found == cases


def test_another_project_is_refused_with_the_users_own(pool):
    for lines in (
        ["accounting_group = atlas"],
        ['+AccountingGroup = "atlas.user2"'],
        ["accounting_group = atlas", FACTORY],
    ):
        refusal = pool.try_submit("user2", *lines).stderr
        assert 'user2@example.org is not in the project "atlas". Set accounting_group to one of: cms,capped' in refusal
    assert "in no project" in pool.try_submit("user3", "accounting_group = cms").stderr
    assert pool.jobs() == []


def test_a_member_is_told_that_nice_user_does_nothing(pool):
    assert "counts for atlas" in pool.try_submit("user1", "hold = true", "nice_user = true").stderr


def test_a_factory_cannot_switch_project_on_the_way(pool):
    lines = [
        "requirements = false",
        "max_materialize = 2",
        "GROUPS = cms, atlas",
        '+AccountingGroup = "$CHOICE(Step, GROUPS).x"',
    ]
    jobs = pool.wait_for(pool.submit("user2", *lines, count=2), IDLE, 2)
    assert [ad["AccountingGroup"] for ad in jobs] == ["cms.user2", "cms.user2"]


def test_qedit_cannot_change_the_project(pool):
    cluster = pool.submit("user3", "hold = true")
    for job in (cluster, f"{cluster}.0"):
        for attribute in ("AccountingGroup", "acctgroup", "AcctGroupUser", "LarkpoolProject", "User"):
            assert not pool.host.ok(["condor_qedit", job, attribute, '"atlas.user1"'], user="user3")
    assert pool.host.ok(["condor_qedit", cluster, "Comment", '"allowed"'], user="user3")
    assert charged(pool, cluster) == ("", "no_project.user3")


def test_a_remote_user_with_a_local_name_is_not_that_user(pool):
    with_token = ["_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS=IDTOKENS", "_CONDOR_SEC_TOKEN_DIRECTORY=partner"]
    for user in ("user1", "user2"):
        token = pool.host.out(["condor_token_create", "-identity", f"{user}@partner.org"])
        pool.host.write(f"/home/{user}/partner/token", token + "\n", mode="600", user=user)
    assert "user1@partner.org is not in" in pool.try_submit("user1", "accounting_group = atlas", env=with_token).stderr
    stranger = pool.submit("user1", "hold = true", '+User = "user1@example.org"', env=with_token)
    assert charged(pool, stranger) == ("", "no_project.user1_at_partner_org")
    assert charged(pool, pool.submit("user2", "hold = true", env=with_token)) == ("cms", "cms.user2_at_partner_org")


def test_a_busy_pool_is_split_by_quota(pool):
    pool.submit("user1", "hold = true", "accounting_group_user = user2", count=12)
    pool.submit("user2", "hold = true", count=12)
    pool.submit("user2", "hold = true", "accounting_group = capped", count=3)
    pool.host.run("condor_release -all")
    wait_until(lambda: len(pool.claims()) == 9, "the pool to fill", interval=0.5)
    shares = {"atlas.user1": 6, "capped.user2": 1, "cms.user2": 2}
    assert pool.claims() == [f"{name}@example.org" for name, cores in shares.items() for _ in range(cores)]


def test_idle_cores_go_to_all_but_a_capped_project(pool):
    capped = pool.submit("user2", "accounting_group = capped", count=3)
    pool.wait_for(pool.submit("user2", count=4), RUNNING, 4)
    pool.wait_for(pool.submit("user3", count=2), RUNNING, 2)
    pool.wait_for(pool.submit("user3", "nice_user = true"), RUNNING)
    pool.wait_for(capped, RUNNING, 1)
    pool.wait_two_cycles()
    assert sorted(ad["JobStatus"] for ad in pool.jobs(capped)) == [IDLE, IDLE, RUNNING]
