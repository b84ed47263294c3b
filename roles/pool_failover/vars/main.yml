---
__pool_failover_plan: "{{ lookup('larkpool.htcondor.plan').pool_failover }}"
