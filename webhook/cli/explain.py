"""`nodeshare explain`."""

from typing import Annotated

import typer

from webhook.cli.options import Context, Kubeconfig, Output, Snapshots
from webhook.cli.output import Format, emit
from webhook.cli.plan import Filenames, Recursive, opened_or_empty

_POD = ("po", "pod", "pods")


def explain(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="POD | TYPE/NAME", help="A pod, or a workload such as daemonset/fluent-bit."),
    ] = None,
    node: Annotated[
        str | None,
        typer.Option(
            "--node",
            metavar="NODE",
            help="For a workload: a node's name, or one that does not exist yet: cpu=192,memory=768Gi.",
        ),
    ] = None,
    filenames: Filenames = None,
    recursive: Recursive = False,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Of the pod or the workload.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot: Snapshots = None,
    output: Output = Format.TABLE,
) -> None:
    """Show each step to a pod's size, and what the resizer waits for."""
    from webhook.cli.tables.explain import lines
    from webhook.cluster.files import Files
    from webhook.reports.explain import explain_pod, explain_workload
    from webhook.reports.plan import new_node

    target = "/".join(words or ())  # kubectl also takes `TYPE NAME`
    if target.count("/") > 1 or not (target or filenames):
        raise typer.BadParameter("name one pod, one workload like daemonset/NAME, or manifests with -f FILE")
    kind, _, name = target.rpartition("/")
    is_pod = bool(name) and kind.lower() in ("", *_POD)
    if is_pod and node:
        raise typer.BadParameter("it is for a workload, like daemonset/NAME", param_hint="--node")
    host = new_node(node) if node and "=" in node else node
    offline = bool(filenames) and host is not node
    with opened_or_empty(kubeconfig, context, snapshot, optional=offline) as source:
        manifests = Files(filenames, namespace or source.namespace, recursive) if filenames else None
        if is_pod:
            report = explain_pod(source, name, namespace, manifests)
        else:
            report = explain_workload(source, target, host, namespace, manifests)
    emit(report, output, lambda: lines(report))
