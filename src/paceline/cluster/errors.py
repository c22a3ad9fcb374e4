"""What goes wrong with a cluster, in words for the user."""

from paceline.core.errors import PacelineError

INSTALL = 'pip install ".[ray]"'  # in the clone


class ClusterError(PacelineError):
    """A Ray cluster cannot be started, reached or used."""
