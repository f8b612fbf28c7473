import json

import pytest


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
