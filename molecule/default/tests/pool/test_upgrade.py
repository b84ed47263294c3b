"""A change of version on a busy host. The new package is the installed one under another version number."""

REPACK = r"""
mkdir -p /srv/next/tree/DEBIAN && cd /srv/next
dpkg -L condor | grep -v '^/\.$' | while read -r path; do [ -e "$path" ] && echo ".$path"; done |
    tar -C / --no-recursion -cT - | tar -C tree -x
for script in postinst prerm postrm; do cp /var/lib/dpkg/info/condor.$script tree/DEBIAN/$script; done
printf 'Package: condor\nVersion: 23.9.99-1\nArchitecture: %s\nMaintainer: test\nDescription: test\n' \
    "$(dpkg --print-architecture)" > tree/DEBIAN/control
dpkg-deb -Znone --build tree condor.deb
{ cat tree/DEBIAN/control; printf 'Filename: ./condor.deb\nSize: %s\nSHA256: %s\n' \
    "$(stat -c %s condor.deb)" "$(sha256sum condor.deb | cut -d' ' -f1)"; } > Packages
echo 'deb [trusted=yes] file:/srv/next ./' > /etc/apt/sources.list.d/next.list
"""


def test_an_upgrade_waits_for_jobs(lab, converge, long_job):
    ep, wanted = lab["ep1"], {"pool_version": "23.9.99"}
    state = "dpkg-query -Wf '${db:Status-Want} ${Version}' condor"
    ep.run(f"set -e; {REPACK}")
    running = long_job("ep1")
    assert "waits to install HTCondor 23.9.99" in converge("ep1", variables=wanted).output
    assert ep.out(state).startswith("hold 23.9.6")
    running.finish()
    missing = converge("ep1", variables={"pool_version": "24.0"}, check=False)
    assert "have no HTCondor 24.0" in missing.result("ep1")["msg"]
    assert ep.ok("systemctl is-active condor")
    lab.playbook("larkpool.htcondor.roll", args=["--limit=ep1"], variables=wanted)
    assert ep.out(state) == "hold 23.9.99-1"
    assert ep.ok("pgrep -x condor_startd")
    assert not ep.ok("test -e /var/lib/larkpool/pending.json -o -e /etc/condor/config.d/zzz-larkpool.gate")
