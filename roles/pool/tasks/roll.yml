---
- name: Apply what waits for an idle host
  block:
    - name: Drain the host and change HTCondor's version
      larkpool.htcondor.pool_host:
        drain_timeout: "{{ __pool_plan.pool.roll.seconds }}"
      register: __pool_host
      until: not __pool_host.jobs | default(0)
      retries: "{{ __pool_plan.pool.roll.retries }}"
      delay: 0

    - name: Drain the host and restart HTCondor
      larkpool.htcondor.condor_config:
        files: {}
        restart: drain
        drain_timeout: "{{ __pool_plan.pool.roll.seconds }}"
        confirm_timeout: "{{ __pool_plan.pool.confirm_timeout }}"
      register: __pool_configured
      until: not __pool_configured.restart_pending | default([])
      retries: "{{ __pool_plan.pool.roll.retries }}"
      delay: 0
  rescue:
    - name: Let the host take jobs again
      larkpool.htcondor.condor_config:
        files: {}
        restart: drain
        drain_timeout: 0

    - name: Stop the roll
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg | default('Jobs outlasted pool_roll_timeout, and are still running.') }}"
