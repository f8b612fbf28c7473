"""Each test file gets its own control plane. A file that needs other options overrides `plane`."""

import pytest

from tests.e2e.controlplane import ControlPlane
from tests.e2e.replica import serving


@pytest.fixture(scope="module")
def plane():
    """etcd and the API server, with nothing installed."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def controllers(plane):
    """Adds the controller manager and the scheduler to `plane`."""
    plane.start_controllers()
    plane.start_scheduler()


@pytest.fixture(scope="module")
def replica(plane):
    """Adds the shipped manifests to `plane`, and one replica that the API server calls."""
    with serving(plane) as replica:
        yield replica


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A failure shows the end of every replica's log."""
    report = yield
    if report.failed and (plane := getattr(item, "funcargs", {}).get("plane")):
        for path in sorted(plane.folder.glob("replica-*.log"), key=lambda each: each.stat().st_mtime)[-4:]:
            report.sections.append((path.name, path.read_text(errors="replace")[-4000:]))
    return report
