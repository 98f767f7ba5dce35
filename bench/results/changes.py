"""The built-in models on benches that they were not trained for, before and after training there."""

from pathlib import Path

from .. import targets
from ..job import Job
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
RECORDED = 300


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


def before_and_after(job: Job, training: Path, test: Path) -> list[str]:
    job.goldeye(
        "dataset --field-mm 64 --force --out run.gset", training, "--targets", job.given("mnist-train")
    )
    job.goldeye("train run.gset --model transmission --force --out taught.safetensors")
    reports = [
        on_recording(job, model, targets.digits(job), test)
        for model in ("transmission", "taught.safetensors")
    ]
    scores = ([f"{it['model']['iou']:.2f}", f"{it['model']['track_mm']:.2f}", drifted(it)] for it in reports)
    return [" → ".join(pair) for pair in zip(*scores, strict=True)]


def rigs(job: Job) -> None:
    """Flawed benches, before and after training on 300 recorded digits"""
    rows = []
    for rig in ("lab", "harsh"):
        virtual = job.folder / "training.raw", job.folder / "test.raw"
        for seed, (path, shown) in enumerate(
            zip(virtual, (job.given("mnist-train"), targets.digits(job)), strict=True)
        ):
            job.goldeye(
                f"simulate --rig {rig} --count {RECORDED} --seed {seed} --force --out",
                path,
                "--targets",
                shown,
            )
        rows.append([f"`{rig}`, {SOURCES['virtual']}", *before_and_after(job, *virtual)])
        if (test := separate(job, rig)) and (training := separate(job, f"{rig}-training")):
            rows.append([f"`{rig}`, {SOURCES['separate']}", *before_and_after(job, training, test)])
    publish("rigs", table(["Before → after", "IoU", "Track, mm", "Drifted"], rows))
