"""Draws docs/plan.svg from what `nodeshare plan` prints on an 80-column terminal."""

import io
import os
import sys
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

DOCS = Path(__file__).resolve().parent
COLUMNS = 80
COMMAND = "plan -f manifests/examples/node-agent.yaml --snapshot docs/snapshot.yaml"

THEME = TerminalTheme(
    background=(22, 27, 34),
    foreground=(214, 221, 228),
    normal=[
        (22, 27, 34),
        (255, 123, 114),
        (126, 231, 135),
        (227, 179, 65),
        (121, 192, 255),
        (210, 168, 255),
        (86, 212, 221),
        (214, 221, 228),
    ],
)
# rich's own template loads a font from the web.
TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}">
<style>
.{unique_id}-matrix {{ font: {char_height}px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-title {{ font: 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def main() -> None:
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text("$ nodeshare " + COMMAND.replace(" --", " \\\n    --"), "green"))
    os.chdir(DOCS.parent)
    sys.path.insert(0, "")
    from tests.reports.objects import on_a_terminal

    output = on_a_terminal(*COMMAND.split(), env={"COLUMNS": str(COLUMNS)})
    console.print(Text.from_ansi(output.replace("\r\n", "\n").rstrip()))
    console.save_svg(str(DOCS / "plan.svg"), title="", theme=THEME, code_format=TEMPLATE, unique_id="plan")


if __name__ == "__main__":
    main()
