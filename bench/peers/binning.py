"""A RAW file to tensors, in tonic, faery and evlib."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import evlib
import expelliarmus
import faery
import numpy as np
import polars
import tonic
from numpy.typing import NDArray

BIN_US = 10_000


@dataclass(frozen=True)
class Task:
    """Bins of 10 ms, as (steps, 2, height, width), with `pool` x `pool` pixels to a cell."""

    path: Path
    encoding: str
    pool: int
    width: int
    height: int


def with_tonic(task: Task) -> NDArray[Any]:
    events = expelliarmus.Wizard(encoding=task.encoding).read(task.path)
    if task.pool > 1:
        events["x"] //= task.pool
        events["y"] //= task.pool
    return np.asarray(tonic.transforms.ToFrame((task.width, task.height, 2), time_window=BIN_US)(events))


def with_faery(task: Task) -> NDArray[Any]:
    """faery cuts the bins. It has no histogram, so NumPy counts, on its fast path for flat indices."""
    packets = list(faery.events_stream_from_file(task.path).regularize(frequency_hz=1e6 / BIN_US))
    counts = np.zeros((len(packets), 2, task.height, task.width), np.int16)
    for planes, events in zip(counts, packets, strict=True):
        rows = events["on"] * task.height + events["y"] // task.pool
        np.add.at(planes.reshape(-1), rows * task.width + events["x"] // task.pool, np.int16(1))
    return counts


def with_evlib(task: Task) -> NDArray[Any]:
    events = evlib.load_events(str(task.path), sort=False).with_columns(polars.col("x", "y") // task.pool)
    cells = evlib.representations.create_stacked_histogram(
        events, task.height, task.width, 10**6, BIN_US / 1000
    )
    step, polarity, y, x, count = (column.to_numpy() for column in cells)
    counts = np.zeros((step.max() + 1, 2, task.height, task.width), np.int16)
    counts[step, (polarity > 0).astype(int), y, x] = count
    return counts
