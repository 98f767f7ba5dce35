"""Long calls release the GIL, show their progress and stop on Ctrl-C."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest

import goldeye
from goldeye import Dataset

# Each would take many minutes.
CALLS = {
    "simulate": lambda folder, _, **more: goldeye.simulate(
        folder / "a.raw", count=10**6, bench_region=(0, 0, 8, 8), **more
    ),
    "dataset": lambda folder, _, **more: goldeye.make_dataset(
        out=folder / "a.gset", targets=np.tile(np.eye(28), (9000, 1, 1)), frames=200, **more
    ),
    "train": lambda _, data, **more: goldeye.train(data, preset="paper-small", epochs=10**4, **more),
    "score": lambda _, __, **more: goldeye.Model().score(frames=100, engine="candle", **more),
    "run": lambda _, __, **more: goldeye.Model().run_counts(
        np.ones((20_000, 2, 32, 32), "u1"), engine="candle", **more
    ),
}


@pytest.fixture(autouse=True)
def ctrl_c_as_in_a_terminal() -> Iterator[None]:
    """A shell starts background jobs with SIGINT ignored, and Python then installs no handler for it."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_ctrl_c_from_another_thread_stops_it(
    call: Callable[..., object], dataset: Dataset, tmp_path: Path
) -> None:
    has_begun = threading.Event()

    # This thread can run only if the call has let go of the GIL.
    def interrupt() -> None:
        has_begun.wait()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        call(tmp_path, dataset, progress=lambda _task, done, total: 0 < done < total and has_begun.set())
    assert time.monotonic() - began < 60
    assert not list(tmp_path.iterdir())


def test_a_bar_shows_on_standard_error(
    dataset: Dataset, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    threading.Timer(3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        CALLS["simulate"](tmp_path, dataset)
    assert "simulating:" in capsys.readouterr().err
