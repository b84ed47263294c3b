---
argument_specs:
  main:
    short_description: Let access points stand in for each other
    description:
      - Access points with the same O(pool_failover_name) keep one queue in a spool that they share. One runs the
        schedd, and another takes over when it dies. Running jobs reconnect.
      - The role C(pool) includes this one. It proves that the spool is shared, and mounts nothing.
    options:
      pool_failover_name:
        type: str
        description: Names the set, and turns failover on. The schedd is called C(NAME@POOL_NAME).
      pool_failover_spool:
        type: path
        description: A directory for this set alone, on a file system that all its hosts mount at this path.
      pool_failover_timeout:
        type: int
        default: 60
        description:
          - Seconds after an access point's death until another takes over, from 10 to 1200.
          - A schedd whose spool gives no answer for half as long is stopped.
