---
- name: Check the inventory # noqa: run-once[task]
  larkpool.htcondor.check_site:
  run_once: true

# Whatever --limit says. Access points remember revocations too, for a manager that is lost.
- name: Read the keys and revocations
  larkpool.htcondor.pool_issuer:
    needs: "{{ 'key' if item in groups.central_managers else 'ledger' }}"
    machines: "{{ __pool_keys_find_machines | default(false) }}"
  delegate_to: "{{ item }}"
  loop: "{{ __pool_keys_holders | reject('in', __pool_keys_shunned | default([])) if __pool_keys_leads else [] }}"
  register: __pool_keys_answers
  no_log: true
  # The decision names the cause, which no_log would hide here.
  failed_when: false
  ignore_unreachable: true
