---
argument_specs:
  main:
    short_description: Serve files by GridFTP and XRootD, each transfer in its WAN queue
    options:
      transfer_server_enabled:
        type: bool
        default: true
        description: Whether this host serves files. Turning it off removes the servers and keeps the data.
