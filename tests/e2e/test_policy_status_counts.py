"""A policy's status counts its pods, and `kubectl wait` returns when all have their size."""

from tests.builders import container
from tests.e2e.processes import eventually
from tests.e2e.replica import Replica, install
from tests.e2e.resizing import SMALL, TENTH, Space, cpu


def test_converged_follows_the_resizer_and_the_present_spec(plane):
    install(plane)
    plane.add_node("n1", SMALL)
    space = Space(plane)

    def becomes(reason, **counts):
        def check():
            policy = plane.get("sizingpolicies", "sizes", space.name)
            status = policy.get("status", {})
            assert status.get("observedGeneration") == policy["metadata"]["generation"]
            assert {name: count for name, count in status.get("pods", {}).items() if count} == counts
            return status["conditions"][2]["reason"] == reason

        eventually(check)

    def wait(seconds):
        flags = ["--for=condition=Converged", f"--timeout={seconds}s", "-n", space.name]
        return plane.kubectl("wait", "sizingpolicy/sizes", *flags, check=False).returncode

    space.start("agent")
    space.start("best-effort", container("app"))
    space.set_policy(TENTH)
    with Replica(plane):
        eventually(lambda: cpu(space.pod("agent")) == "400m", 90)
        becomes("Held", waiting=1, held=1)
        plane.delete("pods", "best-effort", space.name)
        becomes("Waiting", waiting=1)
        space.report("agent")
        assert wait(60) == 0
        becomes("Converged", sized=1)

        space.set_policy({"request-cpu": "20%"})
        assert wait(2) == 1  # no kubelet confirms the resize
        space.set_policy({"max-cpu": "1"})
        becomes("Invalid")
