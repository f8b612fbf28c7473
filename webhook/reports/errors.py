"""Why a report cannot be made."""

from webhook.cluster.errors import ClusterError


class ReportError(ClusterError):
    """What was asked for does not exist, or makes no sense."""
