---
argument_specs:
  main:
    short_description: Serve files by GridFTP and XRootD, each transfer in its WAN queue
    description:
      - Runs both servers on each host of the group C(transfer_servers), for users with a certificate in the grid map.
      - A watcher tells the controller of each transfer's connections, and of the queue that the rules give it.
    options:
      transfer_server_enabled:
        type: bool
        default: true
        description: Whether this host serves files. Turning it off removes the servers and keeps the data.
      transfer_server_services:
        type: list
        elements: str
        choices: [gridftp, xrootd]
        default: [gridftp, xrootd]
        description: The servers to run.
      transfer_server_exports:
        type: list
        elements: dict
        default: []
        description: The directories to serve, each under its own path. At least one is required.
        options:
          path:
            type: str
            required: true
            description: A directory that lies in no other export.
          writable:
            type: bool
            default: false
            description: Whether GridFTP's users may write here, as far as their accounts may.
          xrootd_writers:
            type: list
            elements: str
            default: []
            description:
              - The accounts that may write here through XRootD.
              - It acts as the account C(xrootd) for all, so they can overwrite and delete each other's files.
          mode:
            type: raw
            description: If set, as in V("1777"), a missing directory is made with this mode. None is ever changed.
      transfer_server_grid_map:
        type: dict
        default: {}
        description: The local account of each certificate's subject. Nobody else can log in. Required.
      transfer_server_rules:
        type: list
        elements: dict
        default: []
        description:
          - The first rule whose conditions all hold picks a transfer's queue.
          - With none, it is the queue of the user's first project, or else the unclassified one.
        options:
          queue:
            type: str
            required: true
            description: A project, one of C(sdn_switch_named_queues), or V(unclassified).
          project:
            type: str
            description: The user is a member of this project.
          user:
            type: str
            description: The user has this account.
          directory:
            type: str
            description: The file is in this directory or below it, once links are resolved.
      transfer_server_host_certificate:
        type: str
        default: /etc/grid-security/hostcert.pem
        description: The host's certificate in PEM form, or its path on the host.
      transfer_server_host_key:
        type: str
        no_log: true
        default: /etc/grid-security/hostkey.pem
        description: Its RSA key in PEM form with no passphrase, from Ansible Vault, or its path on the host.
      transfer_server_trusted_cas:
        type: str
        default: /etc/grid-security/certificates
        description:
          - A directory on the host with the users' authorities, their signing policies and any revocation lists.
          - Or the authorities' certificates in PEM form, each of which may then sign any subject.
      transfer_server_gridftp_port:
        type: int
        default: 2811
        description: The port of GridFTP's control connections.
      transfer_server_data_ports:
        type: str
        default: 50000-51000
        description: The ports on which GridFTP listens for data connections.
      transfer_server_xrootd_port:
        type: int
        default: 1094
        description: The port of XRootD.
      transfer_server_interrupt:
        type: bool
        default: false
        description: Whether a restart of XRootD, or a removal, ends running transfers in place of waiting for them.
  remove:
    short_description: Remove the servers and the watcher
    description: Keeps the data and the packages. While transfers run, it leaves the rest to a later run.
    options: {}
