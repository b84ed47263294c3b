---
- name: Have a central manager issue the token or key
  larkpool.htcondor.pool_issuer:
    needs: "{{ __pool_host.needs if item in groups.central_managers else 'ledger' }}"
    claims: "{{ __pool_host.claims | default(omit) }}"
    lifetime: "{{ __pool_plan.security.lifetime }}"
  delegate_to: "{{ item }}"
  loop: "{{ __pool_host.ask | default([]) }}"
  when: __pool_host.needs != ""
  register: __pool_issued
  throttle: 8 # sshd allows ten sessions on a connection
  no_log: true
  # The next task names the cause, which no_log would hide here.
  failed_when: false
  ignore_unreachable: true

- name: Install the token or key
  larkpool.htcondor.pool_host:
    previous: "{{ __pool_host }}"
    last_attempt: "{{ __pool_last_attempt }}"
  register: __pool_host
