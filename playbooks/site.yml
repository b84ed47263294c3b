---
- name: Converge the site
  # Managers first, or with few forks other hosts would wait for a collector whose turn has not come.
  # The rest as a pattern, so that a site without some of these groups gets no warning.
  hosts:
    - central_managers
    - ~^(access_points|execute_points|sdn_controllers|sdn_switches|transfer_servers)$
  gather_facts: false
  become: true
  vars_files: [vars/site.yml]
  tasks:
    - name: Check the inventory # noqa: run-once[task]
      larkpool.htcondor.check_site:
      run_once: true
      tags: [always]

    # One include before the pool and one after, as even a task that is skipped costs every host a process.
    - name: Set up what comes before HTCondor
      ansible.builtin.include_tasks: tasks/features.yml
      vars:
        __plan: "{{ lookup('larkpool.htcondor.plan') }}"
      when: __plan | intersect(__features + ['no_dns']) != [] or 'pool' not in __plan

    - name: Set up HTCondor
      ansible.builtin.import_role:
        name: larkpool.htcondor.pool
        rolespec_validate: false

    - name: Finish what other changes call for
      ansible.builtin.include_tasks: tasks/afterwards.yml
      vars:
        __unwanted: "{{ __features | intersect(__pool_host.features) | reject('in', lookup('larkpool.htcondor.plan')) }}"
      when: __unwanted != [] or __collector_started
