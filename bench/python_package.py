"""Times the Python package: RAW files to tensors against its peers, and a model against `goldeye infer`.

pip install . tonic expelliarmus faery evlib
python bench/python_package.py [--goldeye target/release/goldeye] [REAL.raw ...]

Two simulated recordings are always included. The contenders take turns, and the best round of each counts.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import evlib
import expelliarmus
import faery
import numpy as np
import polars
import tonic
from numpy.typing import NDArray

import goldeye

BIN_US = 10_000


@dataclass(frozen=True)
class Job:
    """Bins of 10 ms, as (steps, 2, height, width), with `pool` x `pool` pixels to a cell."""

    path: Path
    encoding: str
    pool: int
    width: int
    height: int


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float


def with_goldeye(job: Job) -> NDArray[Any]:
    recording = goldeye.Recording(job.path)
    return recording.bin(grid=(job.width, job.height), bin_us=BIN_US, dtype=np.int16, progress=False).counts


def with_tonic(job: Job) -> NDArray[Any]:
    events = expelliarmus.Wizard(encoding=job.encoding).read(job.path)
    if job.pool > 1:
        events["x"] //= job.pool
        events["y"] //= job.pool
    return np.asarray(tonic.transforms.ToFrame((job.width, job.height, 2), time_window=BIN_US)(events))


def with_faery(job: Job) -> NDArray[Any]:
    """faery cuts the bins. It has no histogram, so NumPy counts, on its fast path for flat indices."""
    packets = list(faery.events_stream_from_file(job.path).regularize(frequency_hz=1e6 / BIN_US))
    counts = np.zeros((len(packets), 2, job.height, job.width), np.int16)
    for planes, events in zip(counts, packets, strict=True):
        rows = events["on"] * job.height + events["y"] // job.pool
        np.add.at(planes.reshape(-1), rows * job.width + events["x"] // job.pool, np.int16(1))
    return counts


def with_evlib(job: Job) -> NDArray[Any]:
    events = evlib.load_events(str(job.path), sort=False).with_columns(polars.col("x", "y") // job.pool)
    cells = evlib.representations.create_stacked_histogram(
        events, job.height, job.width, 10**6, BIN_US / 1000
    )
    step, polarity, y, x, count = (column.to_numpy() for column in cells)
    counts = np.zeros((step.max() + 1, 2, job.height, job.width), np.int16)
    counts[step, (polarity > 0).astype(int), y, x] = count
    return counts


def cpu_s() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def race(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, Timing]:
    timings: dict[str, list[Timing]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            wall, cpu = time.perf_counter(), cpu_s()
            call()
            timings[name].append(Timing(time.perf_counter() - wall, cpu_s() - cpu))
    return {name: Timing(*map(min, zip(*all_rounds, strict=True))) for name, all_rounds in timings.items()}


def report(title: str, timings: dict[str, Timing]) -> None:
    """The first contender is ours."""
    ours, *others = timings.values()
    times = ", ".join(f"{name} {1e3 * wall:.1f} ({1e3 * cpu:.1f})" for name, (wall, cpu) in timings.items())
    wall, cpu = (min(theirs) / own for own, *theirs in zip(ours, *others, strict=True))
    print(f"{title}: {times}; {wall:.2f} ({cpu:.2f}) times as fast", flush=True)


def time_binning(path: Path, pool: int, rounds: int) -> None:
    recording = goldeye.Recording(path)
    assert recording.sensor
    job = Job(path, recording.format.lower(), pool, recording.sensor[0] // pool, recording.sensor[1] // pool)
    contenders: dict[str, Callable[[], object]] = {}
    held = {}
    for method in (with_goldeye, with_tonic, with_faery, with_evlib):
        name = method.__name__.removeprefix("with_")
        try:
            counts = method(job)
        except Exception as error:
            print(f"  {name} fails: {error!s:.100}")
            continue
        held[name] = f"{counts.sum()} events in {len(counts)} bins"
        del counts
        contenders[name] = partial(method, job)
    report(f"{path.name} to {job.width}x{job.height}", race(contenders, rounds))
    print(f"  {held}")


def time_model(path: Path, binary: Path, folder: Path, rounds: int) -> None:
    segments = "gate" if goldeye.Recording(path).simulated else "free"
    command = [binary, "infer", path, "--segments", segments, "--out", folder / "results", "--force"]
    contenders: dict[str, Callable[[], object]] = {
        "Python": lambda: goldeye.Model().run(path, segments=segments, progress=False),
        "infer": lambda: subprocess.run([*map(str, command)], check=True, capture_output=True),
    }
    report(f"the built-in model on {path.name}", race(contenders, rounds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path)
    parser.add_argument("--goldeye", type=Path, default=Path("target/release/goldeye"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"Milliseconds of wall time (of CPU time), at a load of {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulated = [
            goldeye.simulate(folder / f"simulated-{count}.raw", count=count).path for count in (2, 20)
        ]
        for path in [*args.recordings, *simulated]:
            for pool in (10, 1):
                time_binning(path, pool, args.rounds)
        long = goldeye.simulate(folder / "simulated-200.raw", count=200).path
        for path in [*args.recordings, simulated[-1], long]:
            if goldeye.Recording(path).sensor == (640, 480):
                time_model(path, args.goldeye, folder, args.rounds)


if __name__ == "__main__":
    main()
