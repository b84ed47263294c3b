"""What users and admins get from a pool with no settings."""

import pytest

from larkpool.lab import wait_until


def test_a_user_sees_one_partitionable_slot_per_execute_point(lab):
    slots = lab["ap1"].out("condor_status -constraint PartitionableSlot -af Machine MyAddress", user="user1")
    found = {machine: address.partition("?")[0] for machine, address in map(str.split, slots.splitlines())}
    assert found == {name: f"<{lab[name].address}:9618" for name in ("ep1", "ep2")}


@pytest.mark.parametrize("host", ["ap1", "ep2"])
def test_a_user_without_a_token_can_read_the_queue(lab, host):
    job = lab["ap1"].submit("true", hold="true")
    try:
        assert job.id in lab[host].out("condor_q -allusers -global -af:j Owner", user="user2")
    finally:
        job.remove()


def test_jobs_run_as_their_owner_only_where_homes_are_shared(lab):
    shared = lab["ap1"].submit("id -un > $HOME/ran-here; pwd", should_transfer_files="no", getenv="HOME")
    apart = lab["ap1"].submit("id -un", requirements='Machine == "ep2"')
    assert shared.wait()["LastRemoteHost"].endswith("@ep1")
    assert shared.read().strip() == shared.directory
    assert lab["ap1"].out("cat ~/ran-here; stat -c %U ~/ran-here", user="user1").split() == ["user1", "user1"]
    assert apart.wait()["ExitCode"] == 0
    assert apart.read().strip() == "nobody"


def test_root_on_the_central_manager_administers_and_a_user_does_not(lab):
    lab["cm1"].run("condor_userprio -setfactor someone@lab.example 7")
    lab["cm1"].run("condor_userprio -setfactor someone@lab.example 1", user="user1", check=False)
    record = lab["cm1"].out("condor_userprio -negotiator -allusers -long -modular").split("\n\n")
    assert "PriorityFactor = 7.0" in next(ad for ad in record if "someone@" in ad)
    lab["cm1"].run("condor_drain slot1@ep1 && condor_drain -cancel slot1@ep1")


def test_ccb_and_gpus_need_no_other_setting_and_a_bridge_is_never_advertised(lab, converge, slot):
    ep = lab["ep2"]
    # HTCondor prefers a public address to a private one.
    ep.run("ip link add gateway type bridge && ip address add 198.51.100.1/24 dev gateway && ip link set gateway up")
    try:
        knobs = {"GPU_DISCOVERY_EXTRA": "-simulate:1,2"}
        converge("ep2", knobs, variables={"pool_gpus": True, "pool_ccb": "{{ inventory_hostname == 'ep2' }}"})
        address = wait_until(lambda: "CCBID" in (found := slot("ep2", "MyAddress")) and found, "the slot to use CCB")
        assert address.startswith(f"<{ep.address}:9618")
        job = lab["ap1"].submit("echo $CUDA_VISIBLE_DEVICES", request_gpus=1)
        assert job.wait()["ExitCode"] == 0
        assert job.read().startswith("GPU-")
    finally:
        ep.run("ip link delete gateway")
        wait_until(lambda: not ep.ok("pgrep -x condor_starter"), "the starter to exit")
        converge("ep2")
