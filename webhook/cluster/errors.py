"""What can go wrong with a cluster. Each message is one line that names the cause."""


class ClusterError(Exception):
    """The base: a command prints it and exits 2."""


class ConfigError(ClusterError):
    """The kubeconfig or its credentials cannot be used."""


class NoKubeconfigError(ConfigError):
    """None was named, and none was found."""


class UnreachableError(ClusterError):
    """No answer, or a broken one."""


class ApiError(ClusterError):
    """The API server said no."""

    def __init__(
        self, status: int, message: str, causes: tuple[str, ...] = (), retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes
        """The `reason` of each cause in the answer's details."""
        self.retry_after = retry_after


class MissingPermissionError(ApiError):
    """RBAC lacks a rule, which the message spells out."""
