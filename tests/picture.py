"""Draws the README's picture of the debugger from the tutorial's transcript, which the tests of the docs run."""

import html
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def drawn():
    transcript = re.search(r"\$ ptxlab debug .*?\n(.*?)\n\.\.\.\n```", (DOCS / "tutorial.md").read_text(), re.S)[1]
    lines = transcript.replace("...softmax", "softmax").expandtabs(4).splitlines()
    height = 18 * len(lines) + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" style="font: 14px monospace">',
        f'<rect width="760" height="{height}" rx="8" fill="#1e2228"/>',
    ]
    for row, line in enumerate(lines):
        colour = "#8fd694" if line.startswith("(ptxlab)") else "#9aa5b1" if line.startswith("[") else "#f0f0f0"
        parts.append(
            f'<text x="14" y="{26 + 18 * row}" fill="{colour}" xml:space="preserve">{html.escape(line)}</text>'
        )
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "debugger.svg").write_text(drawn())
