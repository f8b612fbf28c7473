"""Two nodes to plan on, and short ways to read a plan."""

from tests.reports.objects import node

GPU = "nvidia.com/gpu"
NODES = [node("small", "2", "4Gi"), node("large", "32", "128Gi", {GPU: "2"}, {"pool": "gpu"})]
TENTH = {"request-cpu": "10%"}


def cpu(size):
    return size.containers[0].resources.requests["cpu"]


def cpus(report, index=0):
    return {each.node: cpu(each) for each in report.workloads[index].nodes}


def on(name, report, index=0):
    return next(each for each in report.workloads[index].nodes if each.node == name)


def reasons(holder):
    return [note.reason for note in holder.notes]
