"""Typical images and failures, each beside its measured image and the truth."""

import csv
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .. import targets
from ..job import PICTURES, Job

Image = NDArray[Any]
PAPER, INK, WARNING = "#0e1116", "#e6e8ec", "#ff7b72"
AMBER = LinearSegmentedColormap.from_list("amber", ["#000000", "#9a4a08", "#ffb030", "#fff6e0"])
# The drift score pools nine segments.
SETTLED = 9


@dataclass(frozen=True)
class Shot:
    """One target, and what the built-in model `transmission` made of it."""

    truth: Image
    measured: Image
    image: Image
    segment: dict[str, str]

    @property
    def iou(self) -> float:
        lit = self.image >= 0.5
        return float((lit & self.truth).sum() / (lit | self.truth).sum())

    @property
    def marks(self) -> list[str]:
        return [mark for mark in ("doubtful", "drifted") if self.segment[mark] == "true"]


def shoot(job: Job, images: NDArray[np.uint8], bench: str = "") -> list[Shot]:
    np.save(job.folder / "shown.npy", images)
    job.goldeye(f"simulate --targets shown.npy --count {len(images)} --out run.raw --force {bench}")
    job.goldeye("infer run.raw --out seen --force")
    measured, drawn = (np.load(job.folder / f"seen/{name}.npy") for name in ("measured", "images"))
    segments = csv.DictReader((job.folder / "seen/segments.csv").read_text().splitlines())
    return [Shot(*parts) for parts in zip(images >= 128, measured, drawn, segments, strict=True)]


def blobs(job: Job, shots: list[Shot]) -> list[Image]:
    """ON less OFF events in the model's region, over each segment of the last recording."""
    job.goldeye("convert run.raw run.npy --force")
    events = np.load(job.folder / "run.npy")
    region = job.json("info transmission")["recipe"]["region"]
    edges = [region[start] + np.arange(region[size] + 1) for start, size in (("y", "height"), ("x", "width"))]

    def summed(segment: dict[str, str]) -> Image:
        own = events[(events["t"] >= int(segment["start_us"])) & (events["t"] < int(segment["end_us"]))]
        net = np.histogram2d(own["y"], own["x"], edges, weights=2 * own["p"] - 1)[0]
        return np.asarray(net / np.quantile(net, 0.999))

    return [summed(shot.segment) for shot in shots]


def draw(name: str, shots: list[Shot], titles: list[str], events: list[Image] | None = None) -> None:
    rows: dict[str, list[Image]] = {
        "Truth": [shot.truth for shot in shots],
        "Events,\nsummed": events or [],
        "Measured\nimage": [shot.measured for shot in shots],
        "Network's\nimage": [shot.image for shot in shots],
    }
    rows = {label: images for label, images in rows.items() if images}
    side = 11 / len(shots)
    figure = Figure((12.5, side * len(rows) + 0.9 + 0.7 * any(titles)), dpi=110, facecolor=PAPER)
    figure.set_layout_engine("constrained", w_pad=0.06, h_pad=0.06, rect=(0.01, 0.02, 0.98, 0.97))
    grid = figure.subplots(len(rows), len(shots))
    for axes, (label, images) in zip(grid, rows.items(), strict=True):
        axes[0].set_ylabel(label, color=INK, rotation=0, ha="right", va="center", size=12, labelpad=8)
        for panel, image in zip(axes, images, strict=True):
            panel.imshow(
                image, "gray" if label == "Truth" else AMBER, vmin=0, vmax=1, interpolation="nearest"
            )
            panel.set(xticks=[], yticks=[], frame_on=False)
    for top, bottom, title, shot in zip(grid[0], grid[-1], titles, shots, strict=True):
        top.set_title(title, color=INK, size=11)
        expected = shot.segment["expected_iou"]
        verdict = f"expected {float(expected):.2f}" if expected else "no target"
        bottom.set_xlabel(f"IoU {shot.iou:.2f}\n{verdict}", color=INK, size=9.5)
        marks = ", ".join(shot.marks)
        bottom.annotate(
            marks,
            (0.5, 0),
            (0, -2),
            bottom.xaxis.label,
            "offset points",
            ha="center",
            va="top",
            color=WARNING,
        )
    figure.suptitle("Simulated", x=0.015, ha="left", color=WARNING, size=11)
    figure.savefig(PICTURES / name, metadata={"Software": None})


def median(shots: list[Shot]) -> Shot:
    settled = sorted(shots[SETTLED:], key=lambda shot: shot.iou)
    return settled[len(settled) // 2]


def gallery(job: Job) -> None:
    """results.png and failures.png"""
    digits = targets.read_idx(targets.digits(job))
    characters = np.load(targets.characters(job))
    first = shoot(job, digits[:10])
    draw("results.png", first, [""] * len(first), blobs(job, first))

    count = SETTLED + 21
    bars = np.zeros((count, 28, 28), np.uint8)
    for left in range(5, 23, 4):
        bars[:, 5:23, left : left + 2] = 255
    tested = shoot(job, digits[: targets.TESTED])
    cases = {
        f"The worst of\n{len(tested)} digits": min(tested, key=lambda shot: shot.iou),
        "The worst that\nwas not marked": min((it for it in tested if not it.marks), key=lambda it: it.iou),
        "A kind of target\nnever learnt": median(shoot(job, characters[:count])),
        "Bars finer than\nthe resolution": median(shoot(job, bars)),
        "A slab of 16 mm\nin place of 12": median(shoot(job, digits[:count], "--thickness-mm 16")),
        "A slab of 6 mm\nin place of 12": median(shoot(job, digits[:count], "--thickness-mm 6")),
        "The harsh rig,\nnot taught": median(shoot(job, digits[:count], "--rig harsh")),
    }
    draw("failures.png", list(cases.values()), list(cases))
