"""The flags that name a Prometheus."""

from typing import Annotated

import typer

Address = Annotated[
    str | None,
    typer.Option(
        "--prometheus",
        metavar="ADDRESS",
        help="Read usage from this Prometheus: a URL, or NAMESPACE/SERVICE:PORT in the cluster.",
    ),
]
History = Annotated[str, typer.Option("--history", metavar="DURATION", help="How much usage to read.")]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", metavar="'NAME: VALUE'", help="Send this header to Prometheus. Repeatable."),
]
Match = Annotated[
    list[str] | None,
    typer.Option(
        "--match", metavar="MATCHER", help="""Only series like this, such as 'cluster="prod"'. Repeatable."""
    ),
]
