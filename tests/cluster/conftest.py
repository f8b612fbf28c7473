import json

import pytest

from tests.cluster.logins import Server, running


@pytest.fixture
def kubeconfig(tmp_path):
    """Writes a kubeconfig with one context, named like the file."""

    def write(name, server="http://127.0.0.1:1", user=None, current=True, **context):
        config = {
            "clusters": [{"name": name, "cluster": {"server": server}}],
            "users": [{"name": name, "user": user or {"token": "t"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, **context}}],
            "current-context": name if current else "",
        }
        (tmp_path / name).write_text(json.dumps(config))
        return tmp_path / name

    return write


@pytest.fixture
def clean_environment(monkeypatch):
    names = [
        "HTTPS_PROXY",
        "HTTP_PROXY",
        "NO_PROXY",
        "KUBECONFIG",
        "KUBERNETES_SERVICE_HOST",
        "POD_NAMESPACE",
    ]
    for name in names:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)


@pytest.fixture
def server(tmp_path, clean_environment):
    with running(Server(tmp_path)) as server:
        yield server
