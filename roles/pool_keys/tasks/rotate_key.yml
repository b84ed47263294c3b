---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml

- name: Put the new key beside the old
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: begin_rotation

- name: Give the host a token of the new key
  larkpool.htcondor.pool_token:
  register: __pool_keys_token
  ignore_unreachable: true

- name: Retire the old key, if nobody needs it
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: end_rotation

- name: Say how far it got
  ansible.builtin.import_tasks: report.yml
