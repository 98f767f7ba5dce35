"""A whole lesson in a browser, by the test that closes that loop."""

import re

from ..job import PICTURES, ROOT, Failed, Job
from ..pages import publish_timing, table

REPORT = re.compile(
    r"IoU ([\d.]+) before, ([\d.]+) on the check and ([\d.]+) live, after (\d+) s; "
    r"(\d+ of \d+) showings were late; (\d+) events shed, (\d+) steps skipped"
)


def teach(job: Job) -> None:
    """A lesson without and with a trigger line, and teach.png"""
    env = {
        "GOLDEYE": str(job.given("goldeye")),
        "GOLDEYE_FULL_LESSON": "1",
        "GOLDEYE_PICTURE": str(PICTURES / "teach.png"),
    }
    test = [
        "node",
        "--test",
        "--test-name-pattern",
        "Teach leads to live images",
        "tests/browser/teach.test.js",
    ]
    output = job.run(test, env, ROOT)
    lessons = REPORT.findall(output)
    if len(lessons) != 2:
        raise Failed(f"the test did not report two lessons:\n{output}")
    head = [
        "Trigger line",
        "IoU before",
        "After",
        "Live",
        "Seconds",
        "Late showings",
        "Events shed",
        "Steps skipped",
    ]
    rows = ([name, *lesson] for name, lesson in zip(("Without", "With"), lessons, strict=True))
    publish_timing("teach", table(head, rows))
