"""The daemon's latency and event rate, from the benchmark in bench/service."""

import re

from ..job import ROOT, Failed, Job
from ..pages import publish_timing, table

CARGO = "cargo bench --workspace --bench service --"


def measure(job: Job, name: str, line: str, head: list[str]) -> str:
    program = [str(job.given("service"))] if job.options.service else CARGO.split()
    output = job.run([*program, name], cwd=ROOT)
    if not (rows := re.findall(line, output)):
        raise Failed(f"the benchmark did not report its {name}:\n{output}")
    return table(head, rows)


def latency(job: Job) -> None:
    """From a bin's last byte to its websocket message"""
    line = r"(\d+) steps, (\d+) swaps: median (\S+) ms, 99th percentile (\S+) ms, worst (\S+) ms"
    head = ["Steps", "Swaps of the model", "Median, ms", "99th percentile", "Worst"]
    publish_timing("latency", measure(job, "latency", line, head))


def rate(job: Job) -> None:
    """`serve` at 50 million events a second"""
    line = (
        r"(\w[\w ]+): \d+ events, (\d+) shed, (\d+) steps skipped, load (\S+), peak (\d+) MB.*unpaced (\d+) M"
    )
    head = ["", "Events shed", "Steps skipped", "Thread's load", "Peak, MB", "Most, M events/s"]
    publish_timing("rate", measure(job, "rate", line, head))
