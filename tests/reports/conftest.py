import pytest

from tests.reports.objects import files
from tests.reports.planning import NODES
from webhook.reports.plan import plan


@pytest.fixture
def planned(tmp_path):
    """Plans manifests on `NODES` and the objects of `cluster`."""

    def planned(*manifests, cluster=(), targets=(), **options):
        source = files(tmp_path, *NODES, *cluster)
        return plan(source, files(tmp_path, *manifests) if manifests else None, targets, **options)

    return planned
