---
- name: Decide what changes # noqa: run-once[task]
  larkpool.htcondor.pool_decision:
    operation: "{{ __pool_keys_operation }}"
  register: __pool_keys_decision
  run_once: true
  no_log: true
  failed_when: false

- name: Stop, and say why # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ __pool_keys_decision.msg }}"
  when: __pool_keys_decision.report is undefined
  run_once: true

- name: Tell the managers and access points # noqa: run-once[task]
  larkpool.htcondor.pool_trust:
  delegate_to: "{{ item }}"
  loop: "{{ __pool_keys_decision.holders }}"
  run_once: true
