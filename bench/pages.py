"""Rewrites what stands between `<!-- bench: NAME -->` and `<!-- end -->` on the two pages."""

import os
import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

from .job import ROOT

PAGES = (ROOT / "docs/results.md", ROOT / "docs/speed.md")


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Markdown, with the figures to the right."""
    lines = ["| " + " | ".join(cells) + " |" for cells in (head, *rows)]
    lines.insert(1, "|---|" + "---:|" * (len(head) - 1))
    return "\n".join(lines)


def figure(value: float, digits: int = 2) -> str:
    """At least so many significant digits, and never an exponent."""
    leading = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - leading)}f}"


def publish(name: str, text: str) -> None:
    block = re.compile(rf"(?<=<!-- bench: {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    print(f"{text}\n", flush=True)
    for page in PAGES:
        rewritten, count = block.subn(lambda _: f"\n{text}\n\n", page.read_text(), count=1)
        if count:
            page.write_text(rewritten)
            return
    raise LookupError(f"no page has a place marked <!-- bench: {name} -->")


def publish_timing(name: str, text: str) -> None:
    """A time means nothing without its machine."""
    processor = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    kind = (
        f"{processor.get('model name', os.uname().machine)}, family {processor.get('cpu family', 'unknown')}"
    )
    cores = f"{len(os.sched_getaffinity(0))} cores at a load of {os.getloadavg()[0]:.1f}"
    publish(name, f"{text}\n\n<sub>{kind}, {cores}, {date.today()}</sub>")
