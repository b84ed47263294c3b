---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml

- name: Check the backup and restore the keys
  ansible.builtin.import_tasks: move.yml
  vars:
    __pool_keys_operation: restore_keys

- name: Install HTCondor on a bare host, without starting it
  larkpool.htcondor.pool_host:
  register: __pool_keys_host

- name: Tell it where its spool is
  larkpool.htcondor.condor_config:
    files: "{{ lookup('larkpool.htcondor.plan').files | combine(__pool_keys_host.files) }}"
    restart: never
  when: not __pool_keys_host.configured

- name: Restore the accountant and the queue
  ansible.builtin.import_tasks: move.yml
  vars:
    __pool_keys_operation: restore_state
