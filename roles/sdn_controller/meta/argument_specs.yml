---
argument_specs:
  main:
    short_description: Run the OpenFlow controller that puts each project's WAN traffic in its queue
    description:
      - Runs the controller and the site's certificate authority on each host of the group C(sdn_controllers).
      - Of several, one is active and the others stand by. They listen on TCP ports 6653 and 6654, with mutual TLS.
    options:
      sdn_controller_enabled:
        type: bool
        default: true
        description: Whether this host runs a controller. Turning it off removes all but the authority's key.
      sdn_controller_ca_key:
        type: str
        no_log: true
        description:
          - The certificate authority's private key, in PEM form with no passphrase, from Ansible Vault.
          - Unset, the first controller makes one. A key that is in place is never replaced.
      sdn_controller_expiry:
        type: int
        default: 300
        description: Seconds after which the flows of a node or transfer server that has fallen silent are removed.
      sdn_controller_listen:
        type: list
        elements: str
        description: The addresses to listen on. The default is all of the host's.
      sdn_controller_wheelhouse:
        type: str
        description:
          - A directory on the host with the controller's locked dependencies, for a host that has no internet.
          - The default is C(job_network_wheelhouse).
  enrol:
    short_description: Give one of this host's daemons its certificate
    description: Other roles call this. It issues a certificate when there is none, or when one is due or out of date.
    options:
      sdn_controller_enrolment:
        type: dict
        required: true
        description: The daemon's C(enrolment) in the host's plan.
  remove:
    short_description: Remove the controller
    description: Keeps the authority's key.
    options: {}
