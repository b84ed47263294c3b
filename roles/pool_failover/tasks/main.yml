---
- name: Look at the shared spool
  larkpool.htcondor.shared_spool:
    path: "{{ __pool_failover_plan.spool }}"
    name: "{{ __pool_failover_plan.name }}"
    host_pattern: "{{ __pool_failover_plan.host_pattern }}"
  register: __pool_failover_spool

- name: Join the set
  ansible.builtin.include_tasks: join.yml
  when: __pool_failover_spool.probe is defined
