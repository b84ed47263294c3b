---
# The host may have been confirmed by the collector that has since gone, and would be missing for minutes.
- name: Find the host in the collector that has just started
  larkpool.htcondor.condor_config:
    files: {}
    restart: never
    confirm_timeout: "{{ lookup('larkpool.htcondor.plan').pool.confirm_timeout }}"
  when: __collector_started and not ansible_check_mode
