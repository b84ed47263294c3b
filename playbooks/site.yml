---
- name: Converge the site
  # As a pattern, so that a site without some of these groups gets no warning.
  hosts: ~^(central_managers|access_points|execute_points|sdn_controllers|sdn_switches|transfer_servers)$
  gather_facts: false
  become: true
  tasks:
    - name: Check the inventory # noqa: run-once[task]
      larkpool.htcondor.check_site:
      run_once: true
      tags: [always]

    - name: Set up the host's firewall
      ansible.builtin.include_role:
        name: larkpool.htcondor.host_firewall
        rolespec_validate: false
      when: lookup('larkpool.htcondor.plan').host_firewall.enabled | default(false)

    - name: Set up the WAN's services
      ansible.builtin.include_tasks: tasks/wan.yml
      when: group_names | intersect(['sdn_controllers', 'sdn_switches', 'transfer_servers']) != []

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

    - name: Remove the features that are off
      ansible.builtin.include_role:
        name: larkpool.htcondor.{{ __feature }}
        tasks_from: remove
        rolespec_validate: false
      vars:
        __removable: [host_firewall, job_network, sdn_controller, sdn_switch, transfer_server]
      loop: "{{ __removable | intersect(__pool_host.features) }}"
      loop_control:
        loop_var: __feature
      when: not lookup('larkpool.htcondor.plan')[__feature].enabled | default(false)
