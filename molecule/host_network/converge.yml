---
- name: Prepare hosts for the parts of job networking that need no pool
  hosts: node
  gather_facts: false
  tasks:
    - name: Install the daemons
      larkpool.htcondor.daemon_env:
        wheelhouse: /srv/wheelhouse
