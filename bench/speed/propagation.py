"""`goldeye speckle simulate` beside NumPy's propagation of the same screen."""

import json
from functools import partial

import numpy as np

from ..job import Job
from ..pages import figure, publish_timing
from ..peers.speckle import AngularSpectrum
from .rounds import median_s

FRAMES = 500


def propagation(job: Job) -> None:
    """Simulating speckle, beside NumPy"""
    command = job.command(f"speckle simulate --count {FRAMES} --out timed")
    ours_s = median_s(partial(job.run, command, {"RAYON_NUM_THREADS": "1"})) / FRAMES
    job.goldeye("speckle simulate --count 8 --screens --out compared")
    folder = job.folder / "compared"
    frames, targets, screens = (
        np.load(folder / f"{name}.npy") for name in ("speckles", "objects", "screens")
    )
    peer = AngularSpectrum(json.loads((folder / "simulation.json").read_text()), screens[0], len(screens[0]))
    theirs_s = median_s(partial(peer.frame, targets[0]), least_calls=9)
    pairs = zip(frames, map(peer.frame, targets), strict=True)
    likeness = min(np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] for ours, theirs in pairs)
    publish_timing(
        "propagation",
        f"A frame takes {figure(1e3 * ours_s)} ms, and {figure(1e3 * theirs_s)} ms in NumPy. "
        f"Eight pairs of their frames correlate at {likeness:.4f} or more.",
    )
