---
__features: [host_firewall, job_network, sdn_controller, sdn_switch, transfer_server]
__collector_started: >-
  {{ groups.central_managers | map('extract', hostvars) | map(attribute='__pool_configured.new_collector', default=false)
     is any }}
