---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml

- name: Record the invitation
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: invite_guest

- name: Write it on the control node
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: write_invitation

- name: Say what follows
  ansible.builtin.import_tasks: report.yml
