---
central_managers:
  hosts:
    cm1:
      ansible_host: 10.77.0.10

access_points:
  hosts:
    ap1:
      ansible_host: 10.77.0.11

execute_points:
  hosts:
    ep1:
      ansible_host: 10.77.0.21
    ep2:
      ansible_host: 10.77.0.22

sdn_controllers:
  hosts:
    cm1:

sdn_switches:
  hosts:
    core:
      ansible_host: 10.77.0.40
      lab_nics: 3  # Only the lab reads lab_*.

transfer_servers:
  hosts:
    xfer1:
      ansible_host: 10.77.0.30

# In none of the site's groups, so Larkpool leaves it alone. It stands for the rest of the world.
ungrouped:
  hosts:
    wan:
      ansible_host: 10.77.0.99
      lab_behind: core
