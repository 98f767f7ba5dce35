"""Data sets, a sample at a time."""

import json
import math
import operator
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._calls import File, Files, Option, Progress, Table, Watcher, keywords, size, with_options
from .model import Model, native_model


class Sample(NamedTuple):
    """`counts` are (steps, 2, height, width), OFF first. `image` is the target's tile, from 0 to 1.
    `track` has x and y for each step, from 0 to 1 across the region, or nothing if the labels had none."""

    counts: NDArray[np.float32]
    image: NDArray[np.float32]
    track: NDArray[np.float32]


class Dataset:
    """A .gset file, which PyTorch's DataLoader takes as it is, with any number of workers.

    The counts are pooled to `grid`, as (width, height), or to that of `model`, which they must suit.
    `about` holds what the samples share, and `identities` where each came from.
    """

    def __init__(
        self, path: File, *, grid: tuple[int, int] | None = None, model: Model | File | None = None
    ) -> None:
        self.path = Path(path).absolute()
        self.path.stat()
        self._native = _native.Dataset(self.path, size("grid", grid), native_model(model), Watcher(False))
        self.about: dict[str, Any] = json.loads(self._native.about)
        self.identities: Table = self._native.identities()
        self.steps, height, width = self._native.shape
        self.grid = (width, height)

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, index: int) -> Sample:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no sample {index} among {len(self)}")
        counts, tile, track = self._native.sample(operator.index(index) % len(self))
        planes = counts.reshape(*self._native.shape, 2).transpose(0, 3, 1, 2)
        return Sample(
            np.ascontiguousarray(planes), tile.reshape(math.isqrt(len(tile)), -1), track.reshape(-1, 2)
        )

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Dataset(self.path, size("grid", self.grid), None, Watcher(False))

    def __repr__(self) -> str:
        kind = "simulated" if self.about["origin"]["simulated"] else "recorded"
        return (
            f"<Dataset {self.path.name}: {len(self)} {kind} samples of {self.steps} steps, grid {self.grid}>"
        )


@with_options("dataset")
def make_dataset(
    data: Files | None = None,
    *,
    out: File,
    model: Model | File | None = None,
    progress: Progress = True,
    **options: Option,
) -> Dataset:
    """Examines and bins labelled recordings, or with none the virtual bench, as `goldeye dataset` does."""
    with keywords({"out": out, **options}, data) as given, Watcher(progress) as watcher:
        _native.make_dataset(native_model(model), given, watcher)
    return Dataset(out)
