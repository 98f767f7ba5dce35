"""The built-in models on benches that they were not trained for, before and after training there."""

import json
from pathlib import Path

import numpy as np

from .. import targets
from ..job import Job, Json
from ..pages import publish, table
from .scoring import SOURCES, drifted, on_bench, on_recording, separate

TRANSMISSION = [
    "",
    *(f"--thickness-mm {thickness}" for thickness in (6, 11, 12.5, 13, 16, 24)),
    *(f"--threshold {threshold}" for threshold in (0.13, 0.19)),
    "--imbalance 0.15 --refractory-us 100",
    "--frames 5",
    "--min-jump-mm 0.2 --max-jump-mm 1",
]
REFLECTION = ["", "--thickness-mm 14.5", "--threshold 0.19", "--depth 1", "--depth 0.2"]
RIGS = [
    ("--rig lab", 300),
    ("--rig lab", 30),
    ("--rig lab --pixel v2e", 300),
    ("--rig lab --pixel iebcs", 300),
    ("--rig harsh", 300),
]
FEW = (5, 20, 50, 200)
CAMERAS = 5
TAUGHT = "taught.safetensors"


def limits(job: Job) -> None:
    """Where the models stop working, and whether drift is flagged"""
    rows = []
    for model, shown, changes in (
        ("transmission", targets.digits(job), TRANSMISSION),
        ("reflection", targets.characters(job), REFLECTION),
    ):
        for change in changes:
            report = on_bench(job, model, shown, f"--geometry {model} {change}")
            track = f"{report['model']['track_mm']:.2f}" if model == "transmission" else ""
            name = f"`{change}`" if change else f"**`{model}`**"
            rows.append([name, f"{report['model']['iou']:.2f}", track, drifted(report)])
    publish("limits", table(["Change", "IoU", "Track, mm", "Drifted"], rows))


def record(job: Job, name: str, shown: Path, count: int, words: str) -> Path:
    job.goldeye(f"simulate --count {count} {words} --force --out {name}.raw --targets", shown)
    return job.folder / f"{name}.raw"


def taught(job: Job, training: Path, shown: Path) -> Json:
    """Fine-tunes `transmission` with the defaults, and writes `TAUGHT`."""
    job.goldeye("dataset --field-mm 64 --force --out run.gset", training, "--targets", shown)
    report: Json = json.loads(job.goldeye(f"train run.gset --model transmission --force --out {TAUGHT}"))
    return report


def before_and_after(job: Job, training: Path, test: Path) -> list[str]:
    taught(job, training, job.given("mnist-train"))
    reports = [on_recording(job, model, targets.digits(job), test) for model in ("transmission", TAUGHT)]
    scores = ([f"{it['model']['iou']:.2f}", f"{it['model']['track_mm']:.2f}", drifted(it)] for it in reports)
    return [" → ".join(pair) for pair in zip(*scores, strict=True)]


def rigs(job: Job) -> None:
    """Flawed benches, before and after training on recorded digits"""
    rows = []
    for bench, count in RIGS:
        training = record(job, "training", job.given("mnist-train"), count, f"{bench} --seed 0")
        test = record(job, "test", targets.digits(job), targets.TESTED, f"{bench} --seed 1")
        rows.append([f"`{bench}`", str(count), *before_and_after(job, training, test)])
    if (brought := separate(job, "lab")) and (its_training := separate(job, "lab-training")):
        count = job.json("info", its_training)["trigger_channels"][0]["pulses"]
        rows.append(
            [f"`lab`, {SOURCES['separate']}", str(count), *before_and_after(job, its_training, brought)]
        )
    publish("rigs", table(["Before → after", "Targets", "IoU", "Track, mm", "Drifted"], rows))


def few(job: Job) -> None:
    """Whether fine-tuning on few targets does harm, and whether its interval holds the score of new ones"""
    digits = targets.read_idx(targets.digits(job))
    pool = job.folder / "pool.npy"
    runs: dict[int, list[tuple[float, bool | None]]] = {count: [] for count in FEW}
    for seed in range(CAMERAS):
        # MNIST's neighbours are alike, so the taught and the scored digits are drawn at random.
        np.save(pool, np.random.default_rng(seed).permutation(digits))
        camera = f"--camera-seed {seed}"
        test = record(job, "test", pool, targets.TESTED, f"{camera} --first {max(FEW)} --seed 1")
        before = on_recording(job, "transmission", pool, test)["model"]["iou"]
        for count in FEW:
            interval = taught(job, record(job, "training", pool, count, camera), pool)["validation"]["iou"][
                "interval"
            ]
            after = on_recording(job, TAUGHT, pool, test)["model"]["iou"]
            runs[count].append((after - before, interval and interval[0] <= after <= interval[1]))
    rows = (
        [
            str(count),
            f"{min(gain for gain, _ in its):+.3f}",
            *(str(sum(held is verdict for _, held in its)) for verdict in (True, False, None)),
        ]
        for count, its in runs.items()
    )
    publish(
        "few", table(["Targets", "Least gain in IoU", "Interval held", "Missed", "Too few to tell"], rows)
    )
