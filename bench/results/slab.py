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
    kinds = {"digits": targets.digits(job), "shapes": "shapes:9", "characters": targets.characters(job)}
    rows = []
    for model in ("transmission", "general"):
        for kind, shown in kinds.items():
            report = on_bench(job, model, shown)
            trust = report["trust"]
            scores = report["model"]["iou"], trust["expected_iou"], trust["rank_correlation"]
            marked = (f"{trust[grade]['marked']} of {trust[grade]['images']}" for grade in ("bad", "good"))
            rows.append([f"`{model}`, {kind}", *(f"{score:.2f}" for score in scores), *marked])
    head = ["", "IoU", "Expected", "Rank correlation", "Bad ones marked", "Good ones marked"]
    publish("shapes", table(head, rows))
