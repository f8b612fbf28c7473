import tracemalloc

from tests.builders import Webhook, container, node, pod
from webhook.admission import templates


def test_remembered_answers_stay_within_their_memory(monkeypatch):
    monkeypatch.setattr(templates, "MAX_BYTES", 2**19)
    webhook = Webhook(*(node(f"cpu={4 + i}", f"n{i}") for i in range(10)))
    tracemalloc.start()
    try:
        for index in range(1500):
            declared = pod({"request-cpu": "1"}, container(f"c{index // 5}"), node=f"n{index % 10}")
            assert webhook.once(declared).requests("cpu") == ["1"]
        held = tracemalloc.get_traced_memory()[0]
        del webhook
        freed = held - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 2**17 < freed < 1.25 * 2**19
