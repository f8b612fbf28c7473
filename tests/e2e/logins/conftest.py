import pytest

from tests.cluster.conftest import clean_environment, server  # noqa: F401 (fixtures)
from tests.cluster.logins import log_in
from tests.e2e import tools


@pytest.fixture
def kubectl(tmp_path):
    """Runs the real one, for a single request. The finished process."""

    def run(kubeconfig, *arguments):
        flags = [f"--cache-dir={tmp_path / 'cache'}", *([f"--kubeconfig={kubeconfig}"] if kubeconfig else [])]
        return tools.run(
            tools.kubernetes("kubectl"), *flags, *arguments or ["version"], check=False, input=""
        )

    return run


@pytest.fixture
def both(kubectl):
    """Logs in with kubectl and with our client. Both must show the same; gives it, and the plugin's calls."""

    async def compare(recorder, kubeconfig):
        done = kubectl(kubeconfig)
        assert done.returncode == 0, done.stderr
        theirs = recorder.take()
        await log_in(kubeconfig)
        [request], calls = ours = recorder.take()
        assert ours == theirs
        return request, calls

    return compare
