---
- name: Check the inventory # noqa: run-once[task]
  larkpool.htcondor.check_site:
  run_once: true

# Whatever --limit says. Access points remember revocations too, for a manager that is lost.
- name: Read the keys and revocations # noqa: run-once[task]
  larkpool.htcondor.pool_issuer:
    needs: "{{ 'key' if item in groups.central_managers else 'ledger' }}"
    machines: "{{ __pool_keys_find_machines | default(false) }}"
  delegate_to: "{{ item }}"
  loop: "{{ (groups.central_managers + groups.access_points | default([])) | unique | reject('in', __pool_keys_shunned | default([])) }}"
  register: __pool_keys_answers
  run_once: true
  no_log: true
  # The decision names the cause, which no_log would hide here.
  failed_when: false
  ignore_unreachable: true
