---
pool_name: wan.example.org

# A project's jobs and transfers share its Mbit/s of the WAN link. These shares are fixed:
# without wan_max_rate, a project also borrows what others leave idle.
pool_projects:
  - {name: cms, members: [user1], wan_rate: 8, wan_max_rate: 8}
  - {name: other, members: [user2], wan_rate: 4, wan_max_rate: 4}
