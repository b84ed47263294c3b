---
- name: Converge the site
  hosts: central_managers:access_points:execute_points
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory # noqa: run-once[task]
      larkpool.htcondor.check_site:
      run_once: true
      tags: [always]

    # Before HTCondor's configuration names the shim.
    - name: Set up job networking
      ansible.builtin.include_role:
        name: larkpool.htcondor.job_network
        rolespec_validate: false
      when: lookup('larkpool.htcondor.plan').job_network.enabled | default(false)

    - name: Set up HTCondor
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool
        rolespec_validate: false

    - name: Remove job networking
      ansible.builtin.include_role:
        name: larkpool.htcondor.job_network
        tasks_from: remove
        rolespec_validate: false
      when:
        - "'job_network' in __pool_host.features"
        - not lookup('larkpool.htcondor.plan').job_network.enabled | default(false)
