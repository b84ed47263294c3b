---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml

- name: Bring the managers into line
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: renew_tokens

- name: Renew the token if it is due
  larkpool.htcondor.pool_token:
