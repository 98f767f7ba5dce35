"""The second paper: measured speckle, and the study of a moving diffuser."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image  # type: ignore[import-not-found, unused-ignore]

from ..job import Job
from ..pages import publish, table
from ..peers.speckle import Array, ridge_images, speckle_size
from ..targets import read_idx

SHIFTS_UM = (0, 10, 35, 100, 5000)


def pairs(folder: Path, digits: Array) -> tuple[Array, Array]:
    """Frame N.tif shows MNIST's training image N-1."""
    paths = sorted(folder.glob("*.tif"))
    frames = np.stack([np.asarray(Image.open(path).convert("F")) for path in paths])
    return frames, digits[[int(path.stem) - 1 for path in paths]] / 255


def glass(job: Job) -> None:
    """Measured speckle, beside ridge regression"""
    mnist = job.given("mnist-train")
    objects = "--objects", mnist
    diffusers = {number: job.given("glass") / f"220grit{number}" for number in (1, 2, 3, 4)}
    digits = read_idx(mnist)
    rows = []
    for taught, tested in (([3], [3]), ([1, 2, 3], [3, 4])):
        training = [
            word for number in taught for word in ("--speckles", diffusers[number] / "train", *objects)
        ]
        job.goldeye("speckle train --numbered-from 1 --force --out glass.safetensors", *training)
        for number in tested:
            test = diffusers[number] / "val"
            report = job.json(
                "speckle reconstruct --numbered-from 1 --model glass.safetensors", test, *objects
            )
            ridge = ""
            if taught == [number]:
                frames, truth = pairs(test, digits)
                images = ridge_images(*pairs(diffusers[number] / "train", digits), frames)
                ridge = f"{min(np.mean((image - truth) ** 2) for image in images):.4f}"
            errors = (f"{report[method]['mse']:.4f}" for method in ("model", "linear", "mean_image"))
            doubted = f"{report['doubtful_frames']} of {report['frames']}"
            rows.append(
                [
                    f"{', '.join(map(str, taught))} → {number}",
                    f"{report['model']['pcc']:.3f}",
                    *errors,
                    ridge,
                    doubted,
                ]
            )
    head = ["Trained → tested", "PCC", "MSE", "Linear inverse", "Mean image", "Best ridge", "Doubtful"]
    publish("glass", table(head, rows))


def correlation(job: Job) -> None:
    """`speckle correlate` on measured frames, beside NumPy"""
    ours, theirs = [], []
    for path in sorted(job.given("stacks").glob("*.npy")):
        report = job.json("speckle correlate", path)
        ours.append((report["speckle_px"], report["tail"]["correlation"]))
        frames = np.load(path).squeeze()
        between = np.corrcoef(frames.reshape(len(frames), -1))[np.triu_indices(len(frames), 1)]
        theirs.append((np.mean([speckle_size(frame) for frame in frames]), between.mean()))
    size, likeness = np.mean(ours, axis=0)
    publish(
        "correlation",
        f"The speckle measures {size:.2f} pixels, "
        f"and frames through different diffusers correlate at {likeness:.2f}. "
        f"NumPy's figures differ by {np.abs(np.subtract(ours, theirs)).max():.0e} at most.",
    )


def study_table(path: Path) -> str:
    cells: dict[str, dict[tuple[float, str], str]] = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        bench = f"{row['ballistic']}, {row['camera_cm']} cm"
        cells.setdefault(bench, {})[float(row["shift_um"]), row["test"]] = f"{float(row['pcc']):.2f}"
    rows = (
        [bench, *(f"{pcc[shift, 'I']}/{pcc[shift, 'II']}" for shift in SHIFTS_UM)]
        for bench, pcc in cells.items()
    )
    head = ["Ballistic, camera", *(f"{shift:,} µm" for shift in SHIFTS_UM)]
    return f"{table(head, rows)}\n\nThe mean image scores {float(row['mean_image_pcc']):.2f}."


def study(job: Job) -> None:
    """The study of a moving diffuser, which trains 20 networks"""
    job.goldeye("speckle study --out study")
    publish("study", study_table(job.folder / "study/study.csv"))
