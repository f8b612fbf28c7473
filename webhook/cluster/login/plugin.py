"""Runs a credential plugin, by client-go's ExecCredential protocol."""

import asyncio
import os
import shutil
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Annotated, Literal

import msgspec

from webhook.cluster.errors import ConfigError
from webhook.cluster.login.fields import ClusterEntry, Confidential, ExecConfig, parse

EXTENSION = "client.authentication.k8s.io/exec"


class ExecStatus(Confidential):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(Confidential):
    api_version: str
    kind: Literal["ExecCredential"]
    status: ExecStatus


async def run_plugin(config: ExecConfig, cluster: ClusterEntry) -> ExecStatus:
    """The plugin writes to our stderr itself, so its prompts show at once. It has no time limit."""
    name = f"the credential plugin {config.command!a}"
    if not (program := shutil.which(config.command)):  # in our PATH, not in one that `env` sets
        hint = " ".join(config.install_hint.split())
        raise ConfigError(f"{name} was not found, or is not executable. {hint}".removesuffix(". "))
    interactive = _is_interactive(config)
    spec = {"interactive": interactive} | ({"cluster": _info(cluster)} if config.provide_cluster_info else {})
    request = {"kind": "ExecCredential", "apiVersion": config.api_version, "spec": spec}
    env = os.environ | {each.name: each.value for each in config.env}
    env["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            program, *config.args, env=env, stdin=None if interactive else DEVNULL, stdout=PIPE
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", "its args or env hold a character that is not allowed")
        raise ConfigError(f"cannot run {name}: {cause}") from None
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:  # we are shutting down
            process.kill()
            await process.wait()
    if process.returncode:
        raise ConfigError(f"{name} failed with exit code {process.returncode}")
    return read_status(output, config.api_version, name)


def read_status(output: bytes, api_version: str, name: str) -> ExecStatus:
    """From what the plugin printed. `name` is for messages."""
    answer = parse(output, _ExecCredential, f"the output of {name}")
    if answer.api_version != api_version:
        raise ConfigError(f"{name} answered in another apiVersion than {api_version}")
    status = answer.status
    if not (status.token or status.client_certificate_data or status.client_key_data):
        raise ConfigError(f"{name} gave neither a token nor a client certificate")
    return status


def _is_interactive(config: ExecConfig) -> bool:
    if not config.interactive_mode and config.api_version.endswith("/v1"):
        raise ConfigError("exec needs an interactiveMode: Never, IfAvailable or Always")
    if config.interactive_mode == "Always" and not os.isatty(0):
        raise ConfigError("exec has interactiveMode: Always, but standard input is not a terminal")
    return config.interactive_mode != "Never" and os.isatty(0)


def _info(cluster: ClusterEntry) -> dict[str, object]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": cluster.read_ca(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    config = next((each.extension for each in cluster.extensions if each.name == EXTENSION), None)
    return {key: value for key, value in info.items() if value} | {"config": config}
