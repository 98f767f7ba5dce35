"""`goldeye eval` on the first test images, from either simulator."""

from pathlib import Path

from ..job import Job, Json
from ..targets import TESTED

SCORES = ["SSIM", "MSE", "IoU", "Track, mm"]
SOURCES = {"virtual": "virtual bench", "separate": "separate simulator"}


def on_bench(job: Job, model: object, targets: object, words: str = "", *more: object) -> Json:
    return job.json(f"eval --count {TESTED} {words}", "--model", model, "--targets", targets, *more)


def on_recording(job: Job, model: object, targets: object, recording: Path, *more: object) -> Json:
    """The labels are taken as they are, so that no map is fitted to the scored events."""
    return job.json("eval --trust-labels", recording, "--model", model, "--targets", targets, *more)


def separate(job: Job, name: str) -> Path | None:
    """A recording from the other simulator, if the user has brought it."""
    path = job.given("separate") / f"{name}.raw" if job.options.separate else None
    if path is None or not path.exists():
        print(f"There is no {name}.raw in --separate, so its row is left out.")
        return None
    return path


def on_both(job: Job, model: object, targets: Path, geometry: str, *more: object) -> dict[str, Json]:
    reports = {"virtual": on_bench(job, model, targets, f"--geometry {geometry}", *more)}
    if recording := separate(job, geometry):
        reports["separate"] = on_recording(job, model, targets, recording, *more)
    return reports


def cells(scores: Json) -> list[str]:
    track = f"{scores['track_mm']:.2f}" if "track_mm" in scores else ""
    return [f"{scores['scene_ssim']:.3f}", f"{scores['scene_mse']:.4f}", f"{scores['iou']:.3f}", track]


def drifted(report: Json) -> str:
    """The share of all segments."""
    return f"{report['drift']['drifted'] / report['samples']:.0%}" if report["drift"] else "no score"
