"""The built-in models behind the slab that they were trained for."""

from .. import targets
from ..job import Job
from ..pages import publish, table
from .scoring import SCORES, SOURCES, cells, on_bench, on_both


def slab(job: Job) -> None:
    """The headline scores, in transmission and reflection"""
    moving = on_both(
        job, "transmission", targets.digits(job), "transmission", "--mean-of", job.given("mnist-train")
    )
    still = on_both(job, "reflection", targets.characters(job), "reflection")
    tables = []
    for model, title, reports, published in (
        ("transmission", "Moving digits", moving, ["*0.958*", "*0.0108*"]),
        ("reflection", "Still characters", still, ["*0.807*", "*0.0583*"]),
    ):
        rows = [[f"`{model}`, {SOURCES[source]}", *cells(it["model"])] for source, it in reports.items()]
        virtual = reports["virtual"]
        if model == "transmission":
            rows.append(
                [
                    "No network: measured image, centroid",
                    *cells(virtual["measured_image"] | virtual["centroid"]),
                ]
            )
        rows += [["Mean image", *cells(virtual["mean_image"])], ["Blank", *cells(virtual["blank"])]]
        rows.append(["*The paper, on its real bench*", *published, "", ""])
        head = [title, *SCORES] if model == "transmission" else [title, *SCORES[:-1]]
        tables.append(table(head, (row[: len(head)] for row in rows)))
    headline = moving["virtual"]
    low, high = headline["intervals"]["model"]["iou"]
    facts = (
        f"The first IoU has a 95% interval of {low:.3f} to {high:.3f}. "
        f"Without each target's constant offset, the track is off by {headline['model']['motion_mm']:.2f} mm."
        f" The finest period that the light shows is {headline['resolution']['period']:.1f} mm."
    )
    publish("slab", "\n\n".join([tables[0], facts, tables[1]]))


def shapes(job: Job) -> None:
    """Other kinds of target, and how well images judge themselves"""
    kinds = {
        "digits": targets.digits(job),
        "shapes": "shapes:9",
        "characters": targets.characters(job),
        "mixture": targets.mixture(job),
    }
    rows = []
    for model in ("transmission", "general"):
        for kind, shown in kinds.items():
            report = on_bench(job, model, shown)
            trust = report["trust"]
            scores = report["model"]["iou"], trust["mean_error"], trust["rank_correlation"]
            marked = (f"{trust[grade]['marked']} of {trust[grade]['images']}" for grade in ("bad", "good"))
            rows.append([f"`{model}`, {kind}", *(f"{score:.2f}" for score in scores), *marked])
    head = ["", "IoU", "Error of the expected", "Rank correlation", "Bad ones marked", "Good ones marked"]
    publish("shapes", table(head, rows))


def grey(job: Job) -> None:
    """A model of 64 x 64 grey shapes behind 4 mm, trained from nothing"""
    thin = "--thickness-mm 4"
    job.goldeye(
        f"train --targets shapes --tile-size 64 --grey-levels 256 {thin} --grid 64x64 --components 256 "
        "--draws 1 --epochs 15 --tracker-epochs 5 --out grey.safetensors"
    )
    report = on_bench(job, "grey.safetensors", "shapes:9", thin)
    methods = {"model": "The network", "measured_image": "Measured image", "mean_image": "Mean image"}
    rows = (
        [name, *(f"{report[method][score]:.3f}" for score in ("tile_ssim", "tile_mse", "iou", "pcc"))]
        for method, name in methods.items()
    )
    scores = table(["Grey shapes", "Tile SSIM", "Tile MSE", "IoU", "PCC"], rows)
    period_mm = report["resolution"]["period"]
    publish("grey", f"{scores}\n\nThe finest period that the light shows is {period_mm:.1f} mm.")
