"""Models: running, training and scoring them."""

import json
import math
import os
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._calls import File, Files, Option, Progress, Table, Watcher, keywords, warn, with_options
from .network import Network

Engine = Literal["spike", "candle"]
Floats = NDArray[np.float32]
# The columns of `segments` that speak against an image.
MARKS = ("damaged", "drifted", "doubtful")


class _Stepping(NamedTuple):
    engine: str
    threads: int
    step_images: bool


@dataclass(frozen=True)
class Results:
    """`steps` and `segments` have the fields of the daemon's messages of those names, with NaN for null.
    `images` has a tile for each segment, and so has `measured` if the model knows its optics. `step_images`
    has one for each step, if they were asked for."""

    steps: Table
    segments: Table
    images: Floats
    measured: Floats | None
    step_images: Floats | None


class Step(NamedTuple):
    """x and y are from 0 to 1 across the region. The image is black unless a target is present."""

    x: float
    y: float
    present: bool
    image: Floats


class Scores(dict[str, Any]):
    """What the command gives as JSON. It prints as the command's text."""

    text = ""

    @classmethod
    def _of(cls, figures: str, text: str) -> "Scores":
        scores = cls(json.loads(figures))
        scores.text = text
        return scores

    def __repr__(self) -> str:
        return self.text


class Model:
    """A .safetensors file, or a built-in model by its name. It holds no state, so threads can share it.

    `card` is what the file says of itself. `held_out` has the scores of a model that `train` has just made.
    """

    held_out: Scores | None = None

    def __init__(self, name: File = "transmission") -> None:
        self._take(_native.Model(name))

    def _take(self, native: _native.Model) -> None:
        about = json.loads(native.about())
        self._native = native
        self.id: str = about["id"]
        self.preset: str = about["preset"]
        self.parameters: int = about["parameters"]
        self.card: dict[str, Any] = about["card"]

    @classmethod
    def _of(cls, native: _native.Model) -> "Model":
        model = cls.__new__(cls)
        model._take(native)
        return model

    def __getstate__(self) -> bytes:
        return self._native.to_bytes()

    def __setstate__(self, weights: bytes) -> None:
        self._take(_native.Model.from_bytes(weights))

    def __repr__(self) -> str:
        origin = ", trained on a simulation" * self.card["origin"]["simulated"]
        return f"<Model {self.id}: {self.preset}, {self.parameters} parameters{origin}>"

    @property
    def bin_shape(self) -> tuple[int, int, int]:
        """That of one step's counts: (2, height, width), OFF first."""
        grid = self.card["recipe"]["grid"]
        return (2, grid["height"], grid["width"])

    def save(self, path: File, *, force: bool = False) -> None:
        """Writes the file that `serve` takes."""
        self._native.save(path, force)

    @with_options("run")
    def run(
        self,
        recording: File,
        *,
        engine: Engine = "spike",
        threads: int = 1,
        step_images: bool = False,
        progress: Progress = True,
        **options: Option,
    ) -> Results:
        """Tracks and images every segment of a Recording or a file, as `goldeye infer` does."""
        if not isinstance(recording, str | os.PathLike):
            kind = type(recording).__name__
            raise TypeError(f"`run` takes a Recording or a path, not {kind}; for bins there is `run_counts`")
        opened = getattr(recording, "_open", lambda: _native.Recording(recording, None, None))()
        with keywords(options) as given, Watcher(progress) as watcher:
            fields = self._native.run(opened, _Stepping(engine, threads, step_images), given, watcher)
        return _results(fields)

    def run_counts(
        self,
        counts: ArrayLike,
        *,
        simulated: bool = False,
        engine: Engine = "spike",
        threads: int = 1,
        step_images: bool = False,
        progress: Progress = True,
    ) -> Results:
        """The same for one segment's counts, (steps, 2, height, width), or for a batch of those.

        Unless they are said to be `simulated`, the results of simulated weights are marked `unvalidated`.
        """
        bins = _bins(counts, self.bin_shape, "steps", "segments, steps")
        segments = bins.reshape(-1, *bins.shape[-2:])
        with Watcher(progress) as watcher:
            stepping = _Stepping(engine, threads, step_images)
            return _results(self._native.run_counts(segments, simulated, stepping, watcher))

    def runner(self, *, engine: Engine = "spike", threads: int = 1) -> "Runner":
        return Runner(self, engine=engine, threads=threads)

    def trace(self, counts: ArrayLike) -> dict[str, Floats]:
        """For one segment's counts, the input of each module and the output of each layer, step by step.

        They are computed in floats. A name is such as `tracker.input` or `tracker.dense0`.
        """
        places: dict[str, tuple[int, int | None, tuple[int, ...]]] = {}
        for number, module in enumerate(Network(self._native).modules):
            places[f"{module.name}.input"] = (number, None, module.input_shape)
            places |= {layer.name: (number, index, layer.shape) for index, layer in enumerate(module.running)}
        bins = _bins(counts, self.bin_shape, "steps")
        trace = {name: np.empty((len(bins), *shape), np.float32) for name, (_, _, shape) in places.items()}
        runner = self._native.runner("candle", 1)
        for step, counted in enumerate(bins):
            runner.step(counted)
            for name, (number, index, _) in places.items():
                trace[name][step].flat = runner.values(number, index)
        return trace

    @with_options("score")
    def score(self, data: Files | None = None, *, progress: Progress = True, **options: Option) -> Scores:
        """As `goldeye eval`: on labelled recordings or data sets, or with none on the virtual bench."""
        with keywords(options, data) as given, Watcher(progress) as watcher:
            return Scores._of(*self._native.score(self.id, given, watcher))


class Runner:
    """One stream's state: a model that is stepped once for each bin."""

    def __init__(self, model: Model, *, engine: Engine = "spike", threads: int = 1) -> None:
        self._shape = model.bin_shape
        self._native = model._native.runner(engine, threads)

    def reset(self) -> None:
        """Starts a segment."""
        self._native.reset()

    def step(self, counts: ArrayLike) -> Step:
        """Takes one bin, (2, height, width)."""
        x, y, present, image = self._native.step(_bins(counts, self._shape, ""))
        return Step(x, y, present, image.reshape(math.isqrt(len(image)), -1))


@with_options("train")
def train(
    data: Files | None = None,
    *,
    model: Model | File | None = None,
    progress: Progress = True,
    **options: Option,
) -> Model:
    """Trains on labelled recordings or data sets, or with none on the virtual bench, as `goldeye train` does.

    A `model` is fine-tuned. No checkpoint is kept, so a run of hours is better left to the command.
    """
    parent = native_model(model)
    name = model.id if isinstance(model, Model) else model
    with keywords({"model": name, **options}, data) as given, Watcher(progress) as watcher:
        native, report = _native.train(parent, given, watcher)
    trained = Model._of(native)
    trained.held_out = Scores._of(*report)
    return trained


def untrained(
    data: Files | None = None, *, preset: str = "paper", progress: Progress = True, **options: Option
) -> Model:
    """The model that `train` would start from, with the same options, to be trained in another framework."""
    with keywords({"preset": preset, **options}, data) as given, Watcher(progress) as watcher:
        return Model._of(_native.untrained(given, watcher))


def native_model(model: Model | File | None) -> _native.Model | None:
    if model is None:
        return None
    return model._native if isinstance(model, Model) else _native.Model(model)


def _bins(counts: ArrayLike, shape: tuple[int, int, int], *leading: str) -> NDArray[np.uint32]:
    """Checks counts, and lays each bin out for the engine. `leading` has the axes that may come first."""
    array = np.asarray(counts)
    if array.dtype.kind not in "buif":
        raise TypeError(f"counts are numbers, not {array.dtype}; Recording.bin makes them of events")
    forms = [[*filter(None, axes.split(", ")), *map(str, shape)] for axes in leading]
    if array.shape[-3:] != shape or array.ndim not in map(len, forms) or array.size == 0:
        wanted = " or ".join(f"({', '.join(form)})" for form in forms)
        raise ValueError(f"the model takes counts of the shape {wanted}, not {array.shape}")
    with np.errstate(invalid="ignore"):
        whole = np.moveaxis(array, -3, -1).astype(np.uint32, order="C")
    if not np.array_equal(np.moveaxis(whole, -1, -3), array):
        raise ValueError("counts are whole numbers from 0 up; the model scales them itself")
    return whole.reshape(*array.shape[:-3], -1)


def _results(fields: dict[str, Any]) -> Results:
    results = Results(**fields)
    for mark in MARKS:
        if count := np.count_nonzero(results.segments.get(mark, ())):
            warn(f"{count} of the {len(results.images)} segments are marked `{mark}`")
    return results
