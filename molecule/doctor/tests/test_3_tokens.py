import base64
import time

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens

TOKEN = "/etc/condor/tokens.d/larkpool-host"
DAY = 86400


@pytest.mark.parametrize(
    ("claims", "check", "said"),
    [
        ({"iss": "other.test"}, "token.issuer", "other.test, not doctor.test"),
        ({"key": b"another key"}, "token.key", "signed with a key that the pool lacks"),
        ({"scope": "condor:/READ condor:/ADVERTISE_MASTER"}, "token.scope", "lacks the scope condor:/ADVERTISE_STARTD"),
        ({"iat": -9 * DAY, "exp": -2 * DAY}, "token.expired", "expired 2 days ago"),
        ({"iat": -90 * DAY, "exp": 3 * DAY}, "token.expiring", "expires in 3 days"),
    ],
)
def test_wrong_token(lab, doctor, claims, check, said):
    right = lab["ep2"].out(f"cat {TOKEN}")
    claims = {name: int(time.time()) + value if name in ("iat", "exp") else value for name, value in claims.items()}
    key = claims.pop("key", None) or base64.b64decode(lab["cm1"].out("base64 /etc/condor/passwords.d/POOL"))
    try:
        lab["ep2"].write(TOKEN, idtokens.mint(key, idtokens.claims_of(right) | claims) + "\n", mode="600")
        assert said in doctor.finds(check, ["ep2"], "--limit=cm1,ep2")
    finally:
        lab["ep2"].write(TOKEN, right + "\n", mode="600")


def test_the_remedy_for_a_token_works(lab, doctor):
    lab["ep2"].run(f"rm {TOKEN}")
    doctor.finds("token.missing", ["ep2"], "--limit=ep2")
    lab.converge(args=["--limit=ep2"])
    assert doctor("--limit=ep2") == []


def test_missing_allow_entry(lab, doctor, broken):
    stray, reconfig = "/etc/condor/config.d/zzzz-site.conf", "condor_reconfig -collector"
    how = f"echo 'ALLOW_ADVERTISE_SCHEDD = $(ALLOW_DAEMON)' > {stray}; {reconfig}"
    with broken("cm1", how, f"rm {stray}; {reconfig}", "ap1"):
        cause = doctor.finds("token.not_allowed", ["ap1"], "--limit=ap1")
        assert "*@_submit is not in ALLOW_ADVERTISE_SCHEDD" in cause
        # With the manager examined too, the file that drops the entry takes the symptom's place.
        cause = doctor.finds("config.overridden", ["cm1"])
        assert cause == f"{stray} overrides the planned ALLOW_ADVERTISE_SCHEDD"
