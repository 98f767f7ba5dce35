"""The public test images, and which of them no model has learnt."""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .job import Job

TESTED = 300
# `general` and `reflection` learnt the first 7,000 of KMNIST's 10,000 test images.
UNSEEN_CHARACTERS = 3000


def read_idx(path: Path) -> NDArray[np.uint8]:
    stored = path.read_bytes()
    plain = gzip.decompress(stored) if stored.startswith(b"\x1f\x8b") else stored
    return np.frombuffer(plain, np.uint8, offset=16).reshape(-1, 28, 28)


def digits(job: Job) -> Path:
    return job.given("mnist-test")


def mixture(job: Job) -> Path:
    """`TESTED` images: four digits to one generated shape and one character."""
    few = TESTED // 6
    job.goldeye(f"stimulus --targets shapes:9 --count {few} --size 128x128 --out shapes")
    shapes = read_idx(job.folder / "shapes/targets-idx3-ubyte.gz")
    kinds = read_idx(digits(job))[: 4 * few], shapes[:few], np.load(characters(job))[:few]
    path = job.folder / "mixture.npy"
    np.save(path, np.random.default_rng(0).permutation(np.concatenate(kinds)))
    return path


def characters(job: Job) -> Path:
    path = job.folder / "characters.npy"
    np.save(path, read_idx(job.given("kmnist-test"))[-UNSEEN_CHARACTERS:])
    return path
