---
__sdn_controller_plan: "{{ lookup('larkpool.htcondor.plan').sdn_controller }}"
__sdn_controller_issuer: >-
  {{ __sdn_controller_issuers.results | selectattr('authority', 'defined') | selectattr('authority') | first
     | default({}) }}
