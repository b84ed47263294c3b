---
# The controller comes first, as it issues the others' certificates.
- name: Set up or remove the controller
  ansible.builtin.include_role:
    name: larkpool.htcondor.sdn_controller
    tasks_from: "{{ 'main' if lookup('larkpool.htcondor.plan').sdn_controller.enabled else 'remove' }}"
    rolespec_validate: false
  when: "'sdn_controller' in lookup('larkpool.htcondor.plan')"

- name: Set up or remove the switch
  ansible.builtin.include_role:
    name: larkpool.htcondor.sdn_switch
    tasks_from: "{{ 'main' if lookup('larkpool.htcondor.plan').sdn_switch.enabled else 'remove' }}"
    rolespec_validate: false
  when: "'sdn_switch' in lookup('larkpool.htcondor.plan')"

- name: Set up or remove the transfer server
  ansible.builtin.include_role:
    name: larkpool.htcondor.transfer_server
    tasks_from: "{{ 'main' if lookup('larkpool.htcondor.plan').transfer_server.enabled else 'remove' }}"
    rolespec_validate: false
  when: "'transfer_server' in lookup('larkpool.htcondor.plan')"

- name: Finish a host that is not in the pool
  when: "'pool' not in lookup('larkpool.htcondor.plan')"
  block:
    - name: Look for the roles of groups that the host has left
      ansible.builtin.stat:
        path: /etc/larkpool/features/{{ item }}
      loop: "{{ __features | difference(['job_network']) | reject('in', lookup('larkpool.htcondor.plan')) }}"
      register: __wan_features
      # Not on a hardware switch.
      when: lookup('larkpool.htcondor.plan').values() | map(attribute='enabled', default=false) is any

    - name: Remove those roles
      ansible.builtin.include_role:
        name: larkpool.htcondor.{{ __feature }}
        tasks_from: remove
        rolespec_validate: false
      loop: >-
        {{ __wan_features.results | selectattr('stat', 'defined') | selectattr('stat.exists') | map(attribute='item') }}
      loop_control:
        loop_var: __feature

    - name: Stop here
      ansible.builtin.meta: end_host
