"""One module per subcommand of ``larkpool``, each with ``register(subparsers)``."""
