"""The Python package: files to tensors beside its peers, and a model beside `goldeye infer`."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from ..job import Job
from ..pages import figure, publish_timing, table
from .rounds import best, median_s

ROUNDS = 7


def simulated(job: Job, count: int) -> Path:
    path = job.folder / f"simulated-{count}.raw"
    job.goldeye(f"simulate --count {count} --out", path)
    return path


def binning_row(job: Job, path: Path, pool: int) -> list[str]:
    import goldeye

    from ..peers import binning as peers

    about = job.json("info", path)
    task = peers.Task(path, about["format"].lower(), pool, about["width"] // pool, about["height"] // pool)

    def ours(task: peers.Task) -> object:
        grid = task.width, task.height
        return (
            goldeye.Recording(path).bin(grid=grid, bin_us=peers.BIN_US, dtype=np.int16, progress=False).counts
        )

    methods = [ours, peers.with_tonic, peers.with_faery, peers.with_evlib]
    timers: dict[object, Callable[[], float]] = {}
    for method in methods:
        try:
            method(task)
            timers[method] = partial(median_s, partial(method, task))
        except Exception as error:
            if method is ours:
                raise
            print(f"{method.__name__} fails on {path.name}: {error!s:.100}")
    times = best(timers, ROUNDS)
    kind = "Simulated" if about["simulated"] else "Real"
    return [
        f"{kind} {about['format']}, {figure(about['cd_count'] / 1e6)} M" if pool > 1 else "",
        f"{task.width}x{task.height}",
        *(figure(1e3 * times[method]) if method in times else "fails" for method in methods),
        f"{min(time for method, time in times.items() if method is not ours) / times[ours]:.1f}",
    ]


def binning(job: Job) -> None:
    """RAW files to tensors, beside tonic, faery and evlib"""
    paths = [*sorted(job.given("recordings").glob("*.raw")), simulated(job, 10)]
    with warnings.catch_warnings(action="ignore"):
        rows = [binning_row(job, path, pool) for path in paths for pool in (10, 1)]
    peers = [f"{name} {version(name)}" for name in ("tonic", "faery", "evlib")]
    publish_timing("binning", table(["Events", "Grid", "goldeye", *peers, "Fastest over goldeye"], rows))


def inference(job: Job) -> None:
    """`Model.run` beside `infer`"""
    import goldeye

    def in_python(path: Path) -> object:
        return goldeye.Model().run(path, progress=False)

    rows = []
    for count in (10, 300):
        path = simulated(job, count)
        about = job.json("info", path)
        command = partial(job.goldeye, "infer --force --out results", path)
        with warnings.catch_warnings(action="ignore"):
            times = best(
                {"run": partial(median_s, partial(in_python, path)), "infer": partial(median_s, command)},
                ROUNDS,
            )
        recorded_s = (about["last_t"] - about["first_t"]) / 1e6
        rows.append([f"{figure(recorded_s)} s", *(figure(1e3 * time) for time in times.values())])
    publish_timing("inference", table(["Simulated recording", "`Model.run`, ms", "`infer`, ms"], rows))
