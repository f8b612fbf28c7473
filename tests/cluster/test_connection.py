import os

import pytest

from webhook.cluster.connection import connect
from webhook.cluster.errors import ConfigError


async def test_of_several_files_the_first_current_context_wins(kubeconfig, monkeypatch, tmp_path):
    (tmp_path / "empty").touch()
    files = [tmp_path / "absent", tmp_path / "empty", kubeconfig("a", current=False)]
    files += [kubeconfig(name, namespace=name) for name in "bc"]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    async with connect() as default, connect(context="c") as chosen:
        assert (default.namespace, chosen.namespace) == ("b", "c")


async def test_an_unknown_context_is_named(kubeconfig):
    with pytest.raises(ConfigError, match="there is no context 'b' in "):
        await connect(kubeconfig("a"), "b").__aenter__()


@pytest.mark.parametrize(
    "text", ["users: [{name: a, user: {token: s3cret: x}}]\n\tbad", "just text", "clusters: 5"]
)
async def test_a_malformed_file_is_named_on_one_line_without_its_contents(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(ConfigError, match=r"^.*config.*$") as failure:
        await connect(tmp_path / "config").__aenter__()
    assert "s3cret" not in str(failure.value)
