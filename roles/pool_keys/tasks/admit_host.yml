---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml

- name: Lift the revocation
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: admit_host

- name: Say what follows
  ansible.builtin.import_tasks: report.yml
