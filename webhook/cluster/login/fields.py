"""The fields of a kubeconfig, and how their values are read."""

import base64
import json
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from webhook.cluster.errors import ConfigError
from webhook.cluster.files.yaml_to_json import YamlError, to_json

T = TypeVar("T")


class Confidential(msgspec.Struct, rename="camel"):
    """The base of what may hold a credential, which a debugger or an error tracker must not print."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class NamedExtension(Confidential):
    name: str = ""
    extension: Any = None


class ClusterEntry(Confidential, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[NamedExtension] = []

    def read_ca(self) -> bytes:
        return file_or_data(
            "certificate-authority", self.certificate_authority, self.certificate_authority_data
        )


class EnvVar(Confidential):
    name: str
    value: str = ""


class ExecConfig(Confidential):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: list[str] = []
    env: list[EnvVar] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Confidential):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(Confidential, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    auth_provider: AuthProvider | None = None
    exec: ExecConfig | None = None


class ContextEntry(Confidential):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class KubeconfigFile(Confidential, rename="kebab"):
    """Entries are checked only when they are used, so a broken one does not lock out the others."""

    kind: Literal["", "Config"] = ""
    current_context: str = ""
    clusters: list[dict[str, Any]] = []
    users: list[dict[str, Any]] = []
    contexts: list[dict[str, Any]] = []


def parse(data: bytes, struct: type[T], name: str) -> T:
    """From YAML or JSON."""
    try:
        document = json.loads(next(to_json(as_text(data, name)), b"null"))
    except YamlError as error:  # its message can quote the text
        raise ConfigError(f"{name} is not valid YAML or JSON at line {error.line}") from None
    return convert(_without_nulls(document) or {}, struct, name)


def convert(value: object, struct: type[T], name: str) -> T:
    try:
        return msgspec.convert(value, struct)
    except msgspec.ValidationError as error:  # it quotes the values of enums only
        raise ConfigError(f"{name}: {error}") from None


def as_text(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise ConfigError(f"{name} is not UTF-8 or UTF-16 text") from None


def read_file(field: str, path: str | Path) -> bytes:
    """The path is not shown either: people paste a key or a token where its path belongs."""
    try:
        return Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {field}: {getattr(error, 'strerror', 'not a path')}") from None


def file_or_data(field: str, path: str, data: str) -> bytes:
    """The value of a pair of fields such as `client-key` and `client-key-data`."""
    if path and data:
        raise ConfigError(f"{field} and {field}-data are both set: remove one")
    if path:
        return read_file(f"the file in {field}", path)
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise ConfigError(f"{field}-data is not base64") from None


def _without_nulls(value: Any) -> Any:
    """To Go, a null field is an absent one. An extension is for a plugin, and stays as it is."""
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    if isinstance(value, dict):
        return {k: v if k == "extension" else _without_nulls(v) for k, v in value.items() if v is not None}
    return value
