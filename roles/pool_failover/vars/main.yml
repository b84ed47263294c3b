---
__pool_failover: "{{ lookup('larkpool.htcondor.plan').pool_failover }}"
