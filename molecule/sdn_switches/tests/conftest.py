from sdn_fixtures import *  # noqa: F403
