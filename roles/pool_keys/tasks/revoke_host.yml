---
- name: Ask the managers
  ansible.builtin.import_tasks: survey.yml
  vars:
    __pool_keys_find_machines: true
    __pool_keys_shunned: "{{ __pool_keys_named if __pool_keys_compromised else [] }}"

- name: Ask the host for its name and its queue
  larkpool.htcondor.pool_token:
    state: departing
  delegate_to: "{{ item }}"
  loop: "{{ __pool_keys_named if __pool_keys_leads and not __pool_keys_compromised else [] }}"
  register: __pool_keys_departing
  failed_when: false
  ignore_unreachable: true

- name: Revoke its tokens
  ansible.builtin.import_tasks: decide.yml
  vars:
    __pool_keys_operation: revoke_host

- name: Take the host out of the pool # noqa: run-once[task]
  larkpool.htcondor.pool_token:
    state: absent
  delegate_to: "{{ item }}"
  loop: "{{ __pool_keys_decision.remove }}"
  run_once: true

- name: Say what was done
  ansible.builtin.import_tasks: report.yml
