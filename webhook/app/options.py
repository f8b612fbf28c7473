"""How `serve` is to run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str
    port: int
    metrics_port: int
    kubeconfig: Path | None
    snapshots: list[Path]
    key_pair: tuple[Path, Path] | None
    client_ca: Path | None
    namespace: str
    drain_seconds: float
    resize: bool
