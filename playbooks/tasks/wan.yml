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

- name: Stop here on a host that is not in the pool
  ansible.builtin.meta: end_host
  when: "'pool' not in lookup('larkpool.htcondor.plan')"
