---
__pool_plan: "{{ lookup('larkpool.htcondor.plan') }}"
