---
- name: Have the other access points look for this one's probe
  larkpool.htcondor.shared_spool:
    path: "{{ __pool_failover_plan.spool }}"
    name: "{{ __pool_failover_plan.name }}"
    step: witness
    probe: "{{ __pool_failover_spool.probe }}"
  delegate_to: "{{ item }}"
  loop: "{{ __pool_failover_plan.peers }}"
  register: __pool_failover_seen
  # The next task removes the probe, and names the cause.
  failed_when: false
  ignore_unreachable: true

- name: Take up the shared spool
  larkpool.htcondor.shared_spool:
    path: "{{ __pool_failover_plan.spool }}"
    name: "{{ __pool_failover_plan.name }}"
    step: join
    probe: "{{ __pool_failover_spool.probe }}"
    witnesses: "{{ dict(__pool_failover_plan.peers | zip(__pool_failover_answers)) }}"
  vars:
    __pool_failover_answers: "{{ __pool_failover_seen.results | map(attribute='witness', default={}) }}"
