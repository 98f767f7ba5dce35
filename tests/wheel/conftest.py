"""Simulated data, and the command that the package must agree with."""

import os
import subprocess
from pathlib import Path

import pytest

import goldeye

ROOT = Path(__file__).parents[2]
GOLDEYE = Path(os.environ.get("GOLDEYE", ROOT / "target/debug/goldeye")).resolve()


def command(*words: str | os.PathLike[str]) -> str:
    return subprocess.run([GOLDEYE, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="session")
def recording() -> goldeye.Recording:
    """Four demo digits of 18 steps."""
    return goldeye.simulate(count=4, seed=3)


@pytest.fixture(scope="session")
def builtin() -> goldeye.Model:
    return goldeye.Model()


@pytest.fixture(scope="session")
def paper() -> goldeye.Model:
    return goldeye.Model(ROOT / "models/paper-small-transmission.safetensors")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory: pytest.TempPathFactory) -> goldeye.Dataset:
    """Sixty demo digits of 6 steps, on a grid of 64 x 64."""
    out = tmp_path_factory.mktemp("set") / "digits.gset"
    return goldeye.make_dataset(
        goldeye.simulate(count=60, frames=6), out=out, targets="demo", trust_labels=True
    )
