"""Finds the cluster and its credentials as kubectl would."""

import logging
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.request import getproxies

from webhook.cluster.client import Client
from webhook.cluster.errors import ConfigError, NoKubeconfigError
from webhook.cluster.package import ApiClient, Configuration, kube_config, load_incluster_config

REFRESH_SECONDS = 60  # the loader renews a token in its last five minutes, so this is never late


@asynccontextmanager
async def connect(kubeconfig: Path | None = None, context: str | None = None) -> AsyncIterator[Client]:
    """From `kubeconfig`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's ServiceAccount."""
    configuration = Configuration()
    configuration.disable_strict_ssl_verification = True  # Python 3.13 would refuse older clusters' CAs
    # Trusting the environment costs each request a trip to a thread, and only a proxy needs it.
    configuration.client_session_kwargs = {"trust_env": bool(getproxies()), "read_bufsize": 2**16}
    files = _config_files(kubeconfig)
    try:
        if files:
            namespace = await _load(files, context, configuration)
        else:
            namespace = "default"
            load_incluster_config(configuration)
        api = ApiClient(configuration)
    except ConfigError:
        raise
    except Exception as error:  # the loader lets through whatever a malformed file causes
        source = ", ".join(files) or "the pod's ServiceAccount"
        raise ConfigError(f"cannot use {source}: {' '.join(str(error).split())}") from error
    api.user_agent = "nodeshare"
    async with api:
        yield Client(api, namespace)


def _config_files(kubeconfig: Path | None) -> list[str]:
    listed = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    paths = [Path(each).expanduser() for each in listed.split(os.pathsep) if each]
    files = [str(path) for path in paths if path.exists() and (path.stat().st_size or not path.is_file())]
    if not files and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise (ConfigError if kubeconfig else NoKubeconfigError)(
            f"no kubeconfig at {listed}: pass --kubeconfig FILE, or --snapshot FILE to work offline"
        )
    return files


async def _load(files: list[str], context: str | None, configuration: Any) -> str:
    """Fill in the configuration, and return the context's namespace."""
    merged = kube_config.KubeConfigMerger(os.pathsep.join(files))
    # The package takes the last file's current context; kubectl takes the first.
    context = context or next(
        filter(None, (f.get("current-context") for f in merged.config_files.values())), None
    )
    if not context:
        raise ConfigError(f"{', '.join(files)} sets no current-context: pass --context NAME")
    if all(each["name"] != context for each in merged.config.value["contexts"]):
        raise ConfigError(f"there is no context {context!a} in {', '.join(files)}")
    loader = kube_config.KubeConfigLoader(merged.config, active_context=context, config_base_path=None)
    due = 0.0

    async def refresh(target: Any) -> None:
        nonlocal due
        if time.monotonic() >= due:
            kube_config.logger.addFilter(_raise_plugin_failure)
            await loader.load_and_set(target)
            due = time.monotonic() + REFRESH_SECONDS

    await refresh(configuration)
    configuration.refresh_api_key_hook = refresh
    return str(loader.current_context["context"].get("namespace") or "default")


def _raise_plugin_failure(record: logging.LogRecord) -> bool:
    """The package only logs a failed credential plugin, and goes on as nobody."""
    if record.levelno >= logging.ERROR:
        raise ConfigError(
            f"the kubeconfig's credential plugin failed: {' '.join(record.getMessage().split())}"
        )
    return False
