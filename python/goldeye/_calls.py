"""What every call into the library needs: its keywords, and something to watch its progress."""

import inspect
import os
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from . import _native

File: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = File | Sequence[File]
Option: TypeAlias = File | float | Sequence[File | float] | NDArray[Any] | None
# Whether to show a bar, or a function of the task's name, what is done and the total.
Progress: TypeAlias = bool | Callable[[str, int, int | None], object]
# Columns of one length, by name. `pandas.DataFrame` takes it as it is.
Table: TypeAlias = dict[str, NDArray[Any]]
Call = TypeVar("Call", bound=Callable[..., object])

BAR_AFTER_S = 1.0


class GoldeyeWarning(UserWarning):
    """A reason not to take a result at face value."""


def warn(text: str) -> None:
    """Warns at the caller's line."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("goldeye."):
        frame = frame.f_back
        level += 1
    warnings.warn(text, GoldeyeWarning, stacklevel=level)


class Watcher:
    """Hears of a call's progress and findings, on the thread that made the call."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = ""
        self._bar: tqdm[Any] | None = None

    def __enter__(self) -> "Watcher":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def show(self, task: str, done: int, total: int | None, unit: str) -> None:
        if callable(self._progress):
            self._progress(task, done, total)
        elif self._progress:
            if self._bar is None or task != self._task or done < self._bar.n:
                self.__exit__()
                self._task = task
                self._bar = tqdm(
                    desc=task,
                    initial=done,
                    total=total,
                    unit="B" if unit == "bytes" else f" {unit}",
                    unit_scale=unit == "bytes",
                    delay=BAR_AFTER_S,
                    leave=False,
                )
            self._bar.update(done - self._bar.n)

    def note(self, text: str) -> None:
        self.__exit__()
        if text.startswith("warning: "):
            warn(text.removeprefix("warning: "))
        else:
            print(text, file=sys.stderr)


class Keywords(NamedTuple):
    files: list[str]
    named: list[tuple[str, bool | list[str]]]


def words(name: str, value: object) -> list[str]:
    """A value, or each of several, as it would be typed."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    several = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(one, str | os.PathLike | Real) for one in several):
        raise TypeError(f"`{name}` takes numbers, text or paths, not {value!r:.60}")
    return [os.fspath(one) if isinstance(one, os.PathLike) else str(one) for one in several]


def size(name: str, value: object) -> str | None:
    return None if value is None else ",".join(words(name, value))


@contextmanager
def keywords(options: Mapping[str, object], data: Files | None = None) -> Iterator[Keywords]:
    """Options that are None are left out. An array of images is a file for as long as the call lasts.

    A Recording among the `data` brings its file of triggers.
    """
    files = [] if data is None else words("data", data)
    if data is not None and not files:
        raise ValueError("the list of recordings is empty")
    recordings = data if isinstance(data, list | tuple) else [data]
    if triggers := [file for one in recordings if (file := getattr(one, "triggers", None))]:
        options = {"triggers": triggers, **options}
    named: list[tuple[str, bool | list[str]]] = []
    with ExitStack() as folders:
        for name, value in options.items():
            if isinstance(value, np.ndarray) and value.ndim > 1:
                path = Path(folders.enter_context(TemporaryDirectory()), f"{name}.npy")
                np.save(path, value, allow_pickle=False)
                value = path
            if value is not None:
                named.append(
                    (name, bool(value) if isinstance(value, bool | np.bool_) else words(name, value))
                )
        yield Keywords([os.path.join(".", file) if file.startswith("-") else file for file in files], named)


def with_options(command: str) -> Callable[[Call], Call]:
    """Adds the options of a command to a docstring."""

    def add(call: Call) -> Call:
        lines = (
            textwrap.fill(f"{name}: {text}", 100, initial_indent="  ", subsequent_indent="      ")
            for name, text in _native.describe_options(command)
        )
        call.__doc__ = "\n".join([inspect.cleandoc(call.__doc__ or ""), "", "Options:", *lines])
        return call

    return add
