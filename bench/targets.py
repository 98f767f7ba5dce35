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


def characters(job: Job) -> Path:
    path = job.folder / "characters.npy"
    np.save(path, read_idx(job.given("kmnist-test"))[-UNSEEN_CHARACTERS:])
    return path
