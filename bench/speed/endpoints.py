"""How long the daemon takes to answer, on the demo and on a job that is larger in every way."""

import io
import json
import re
import subprocess
import time
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..job import Failed, Job
from ..pages import figure, publish_timing, table
from .scaling import BRIEFLY, WIDE, WIDE_BENCH, WIDE_SET

ROUNDS = 3
QUICK_MS = 5
LOOKS = ["/", "/display", "/healthz", "/metrics"]
LOOKS += [f"/api/{name}" for name in ("status", "openapi.json", "image.png", "weights", "recording", "teach")]


class Daemon:
    def __init__(self, url: str) -> None:
        self.url = url
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.times_ms: defaultdict[str, list[float]] = defaultdict(list)

    def call(self, method: str, path: str, body: object = None) -> bytes:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        start = time.perf_counter()
        try:
            with self.opener.open(urllib.request.Request(self.url + path, data, method=method)) as answer:
                content: bytes = answer.read()
        except urllib.error.HTTPError as refusal:
            raise Failed(f"{method} {path}: {refusal.read().decode()}") from None
        name = re.sub(r"\d+", "N", path.partition("?")[0])
        self.times_ms[f"`{method} {name}`"].append(1e3 * (time.perf_counter() - start))
        return content

    def wait_until_idle(self) -> None:
        while json.loads(self.call("GET", "/api/status"))["teaching"]:
            time.sleep(0.1)


@contextmanager
def serve(job: Job, words: str) -> Iterator[Daemon]:
    log = job.folder / "log"
    command = job.command(f"serve --listen 127.0.0.1:0 --state-dir state {words}")
    with log.open("w") as errors, subprocess.Popen(command, cwd=job.folder, stderr=errors) as process:
        try:
            while not (found := re.search(r"listening on (http://[\d.]+:\d+)\D", log.read_text())):
                if process.poll() is not None:
                    raise Failed(log.read_text())
                time.sleep(0.1)
            time.sleep(1)
            yield Daemon(found[1])
        finally:
            process.terminate()


def relabelled(weights: bytes, label: str) -> bytes:
    """The same network under another id, so that the daemon has to check and store it afresh."""
    end = 8 + int.from_bytes(weights[:8], "little")
    header = json.loads(weights[8:end])
    about = json.loads(header["__metadata__"]["goldeye"])
    about["card"]["origin"]["command"] = label
    about.pop("sha256", None)
    header["__metadata__"]["goldeye"] = json.dumps(about)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + weights[end:]


def exercise(daemon: Daemon, targets: int, recorded_s: float) -> dict[str, float]:
    pictures = io.BytesIO()
    np.save(pictures, np.random.default_rng(0).integers(0, 256, (targets, 64, 64), np.uint8))
    weights = daemon.call("GET", "/api/weights")
    leaving = {"player": 1, "side": 900, "frame_us": 16667, "played": [], "queued": [], "leaving": True}
    for number in range(ROUNDS):
        for path in LOOKS:
            daemon.call("GET", path)
        daemon.call("POST", "/api/reset")
        daemon.call("POST", "/api/display", leaving)
        daemon.call("PUT", "/api/setup", {"region": {"x": 0, "y": 0, "width": 640, "height": 480}})
        daemon.call("PUT", "/api/weights", relabelled(weights, f"round {number}"))
        daemon.call("POST", "/api/weights/rollback")
        daemon.call("PUT", "/api/recording", {"on": True})
        time.sleep(recorded_s)
        [file] = json.loads(daemon.call("PUT", "/api/recording", {"on": False}))["files"]
        for method in ("GET", "DELETE"):
            daemon.call(method, f"/api/teach/recordings/{int(re.findall('[0-9]+', file)[-1])}")
        daemon.call("PUT", "/api/teach/targets?name=noise", pictures.getvalue())
        started = json.loads(daemon.call("POST", "/api/teach/lessons", {"targets": "uploaded"}))
        lesson = f"/api/teach/lessons/{started['number']}"
        daemon.call("POST", f"{lesson}/cancel")
        daemon.wait_until_idle()
        daemon.call("GET", lesson)
        daemon.call("DELETE", lesson)
        daemon.call("DELETE", "/api/teach/targets")
    return {name: min(times) for name, times in daemon.times_ms.items()}


def endpoints(job: Job) -> None:
    """The daemon's HTTP calls"""
    with serve(job, "") as daemon:
        small = exercise(daemon, 2000, 0.1)
    job = replace(job, folder=job.folder / "wide")
    job.folder.mkdir()
    job.goldeye(f"simulate {WIDE} --count 5 --out run.raw")
    job.goldeye(f"train run.raw {WIDE_SET} {BRIEFLY} --out wide.safetensors")
    with serve(job, f"--model wide.safetensors {WIDE_BENCH}") as daemon:
        large = exercise(daemon, 20_000, 1)
    quick = [name for name in small if max(small[name], large[name]) < QUICK_MS]
    rows = [[name, figure(small[name]), figure(large[name])] for name in small if name not in quick]
    rows.append(
        [f"{len(quick)} others, at most", *(figure(max(map(ms.__getitem__, quick))) for ms in (small, large))]
    )
    publish_timing("endpoints", table(["Call", "The demo, ms", "Wide, ms"], rows))
