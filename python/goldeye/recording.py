"""Recordings, as events and as bins."""

import operator
import os
import shutil
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._calls import File, Option, Progress, Table, Watcher, keywords, size, with_options
from .model import Model, native_model

# Those of Metavision, and of `goldeye convert`. Times are in microseconds; p is 1 for ON, or a rising edge.
EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")])
EDGE = np.dtype([("p", "<i2"), ("t", "<i8"), ("id", "<i2")])
COUNT_TYPES = ("uint8", "int16", "int32", "float32")


class Chunk(NamedTuple):
    """Events, and the trigger edges among them."""

    events: NDArray[np.void]
    edges: NDArray[np.void]


@dataclass(frozen=True)
class Bins:
    """`counts` are (steps, 2, height, width), OFF first. `steps` has a row for each of those, and `segments`
    one for each segment that closed among them."""

    counts: NDArray[Any]
    steps: Table
    segments: Table

    def segment(self, number: int) -> NDArray[Any]:
        """A view of the counts of one segment."""
        first, end = np.searchsorted(self.steps["segment"], [number, number + 1])
        if first == end and number not in self.segments.get("segment", ()):
            raise IndexError(f"these bins have no segment {number}")
        return self.counts[first:end]


class Recording:
    """A file of events, in any format that goldeye reads.

    `triggers` names the file of its edges, if that does not lie beside it. `sensor` is (width, height), for a
    file that does not state it.
    """

    def __init__(
        self, path: File, *, triggers: File | None = None, sensor: tuple[int, int] | None = None
    ) -> None:
        self.path = Path(path).absolute()
        self.triggers = None if triggers is None else Path(triggers).absolute()
        self._sensor = size("sensor", sensor)
        native = self._open()
        self.format = native.format
        self.sensor = native.sensor
        self.simulated = native.simulated

    @classmethod
    def from_arrays(
        cls, events: NDArray[np.void], edges: NDArray[np.void] | None = None, *, sensor: tuple[int, int]
    ) -> "Recording":
        """From structured arrays with the fields of EVENT and EDGE, in any order and of any integer type."""

        def write(folder: Path) -> Recording:
            path = folder / "events.npy"
            triggers = folder / "events_triggers.npy"
            np.save(path, _with_fields("events", events, EVENT), allow_pickle=False)
            if edges is None:
                return cls(path, sensor=sensor)
            np.save(triggers, _with_fields("edges", edges, EDGE), allow_pickle=False)
            return cls(path, triggers=triggers, sensor=sensor)

        return _temporary(write)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __repr__(self) -> str:
        kind = "simulated " * self.simulated + self.format
        return f"<Recording {self.path.name}: {kind}, sensor {self.sensor}>"

    def _open(self) -> _native.Recording:
        return _native.Recording(self.path, self.triggers, self._sensor)

    def chunks(self, events: int = 1_000_000, *, progress: Progress = True) -> Iterator[Chunk]:
        """The whole recording, so many events at a time or a few more."""
        count = _positive("events", events)
        reader = self._open().events()

        def chunks() -> Iterator[Chunk]:
            with Watcher(progress) as watcher:
                while both := reader.read(count, watcher):
                    events, edges = (records[start:] for records, start in both)
                    yield Chunk(events.view(EVENT), edges.view(EDGE))

        return chunks()

    def read(self, *, progress: Progress = True) -> Chunk:
        """All of it at once, at 14 bytes an event."""
        chunks = list(self.chunks(sys.maxsize, progress=progress))
        return chunks[0] if chunks else Chunk(np.zeros(0, EVENT), np.zeros(0, EDGE))

    def iter_bins(
        self,
        steps: int = 100,
        *,
        model: Model | File | None = None,
        dtype: DTypeLike = np.int32,
        progress: Progress = True,
        **options: Option,
    ) -> Iterator[Bins]:
        """As `bin`, so many steps at a time."""
        count = _positive("steps", steps)
        if not any(np.dtype(dtype) == name for name in COUNT_TYPES):
            raise TypeError(f"`dtype` is one of {', '.join(COUNT_TYPES)}, not {np.dtype(dtype)}")
        with keywords(options) as given:
            reader = self._open().bins(native_model(model), given, Watcher(False))

        def bins() -> Iterator[Bins]:
            with Watcher(progress) as watcher:
                while sparse := reader.read(count, watcher):
                    counts = np.zeros(sparse.shape, dtype)
                    sparse.scatter(counts, watcher)
                    yield Bins(counts, sparse.steps(), sparse.segments())

        return bins()

    @with_options("bin")
    def bin(
        self,
        *,
        model: Model | File | None = None,
        dtype: DTypeLike = np.int32,
        progress: Progress = True,
        **options: Option,
    ) -> Bins:
        """Counts the events of each cell, polarity and step.

        With a `model`, the bins are those that it takes. Without, each pixel is a cell, and bins of 10 ms
        follow each other from the start unless `segments` or another option of the trigger is given. They
        then hold every event, so the last one may be short.
        """
        [bins] = self.iter_bins(sys.maxsize, model=model, dtype=dtype, progress=progress, **options)
        return bins


@with_options("simulate")
def simulate(out: File | None = None, *, progress: Progress = True, **options: Option) -> Recording:
    """Records the virtual bench, with its labels. With no `out`, the files last as long as the result."""
    if out is None:
        return _temporary(lambda folder: simulate(folder / "bench.raw", progress=progress, **options))
    with keywords({"out": out, **options}) as given, Watcher(progress) as watcher:
        _native.simulate(given, watcher)
    return Recording(out)


def _temporary(write: Callable[[Path], Recording]) -> Recording:
    """A recording in a folder that goes when it does."""
    folder = mkdtemp(prefix="goldeye-")
    try:
        recording = write(Path(folder))
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(recording, _remove, folder, os.getpid())
    return recording


def _remove(folder: str, owner: int) -> None:
    """A forked worker that drops its copy of a recording must leave the files alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _positive(name: str, count: int) -> int:
    if operator.index(count) < 1:
        raise ValueError(f"`{name}` must be 1 or more, not {count}")
    return count


def _with_fields(name: str, array: NDArray[np.void], like: np.dtype[np.void]) -> NDArray[np.void]:
    wanted = like.names or ()
    if not isinstance(array, np.ndarray) or not set(wanted) <= set(array.dtype.names or ()):
        found = getattr(array, "dtype", type(array).__name__)
        raise TypeError(f"`{name}` is a structured array with the fields {', '.join(wanted)}, not {found}")
    if array.ndim != 1:
        raise ValueError(f"`{name}` has one dimension, not the shape {array.shape}")
    return array
