---
# Who may log in: each certificate's subject, and its account.
transfer_server_grid_map:
  /O=Larkpool Lab/CN=user1: user1
  /O=Larkpool Lab/CN=user2: user2

transfer_server_exports:
  - {path: /data, mode: "1777", writable: true, xrootd_writers: [user1, user2]}
  - {path: /test1, mode: "0755"}
  - {path: /test2, mode: "0755"}
  - {path: /test3, mode: "0755"}

# The first match wins. Other transfers go in the queue of the user's first project.
transfer_server_rules:
  - {directory: /test1, queue: test1}
  - {directory: /test2, queue: test2}
  - {directory: /test3, queue: test3}
