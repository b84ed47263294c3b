"""The scenario `doctor` breaks things. Here a pool of both versions, with a host known by name only, is healthy."""

DOCTOR = "larkpool.htcondor.doctor"


def test_doctor_finds_no_fault_until_there_is_one(lab):
    stray = "/etc/condor/config.d/99-doctor.conf"
    report = lab.playbook(DOCTOR).results[-1].result
    assert (report["ok"], report["examined"]) == (True, 4)
    # Earlier tests restart the collector.
    assert {each["check"] for each in report["findings"]} <= {"collector.restarted"}
    lab["ep2"].write(stray, "SLOT_TYPE_1 = 50%\n")
    try:
        report = lab.module("ep2", DOCTOR, check=False).result("ep2")
    finally:
        lab["ep2"].run(["rm", stray])
    assert report["findings"][0]["cause"] == f"{stray} overrides the planned SLOT_TYPE_1"
