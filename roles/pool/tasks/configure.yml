---
- name: Apply the configuration and find the host in the collector
  larkpool.htcondor.condor_config:
    files: "{{ __pool_plan.files | combine(__pool_host.files) }}"
    prune: "*-larkpool-*.conf"
    start: true
    pool_hosts: "{{ __pool_plan.collectors.pool_hosts | default([]) }}"
    confirm_timeout: "{{ __pool_plan.pool.confirm_timeout }}"
  register: __pool_configured
  failed_when:
    - __pool_configured is failed
    - not (__pool_may_renew and __pool_configured.token_refused | default(false))
