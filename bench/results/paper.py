"""The first paper's network, as trained in models/."""

from .. import targets
from ..job import ROOT, Job, Json
from ..pages import figure, publish, table
from .scoring import SCORES, SOURCES, cells, on_bench, on_both

MODELS = ROOT / "models"
TABLE_I = ["*The paper's Table I*", "*3.69*", "", "*4,950*", "*769*", "*7.99*", "*142*"]


def energy(name: str, report: Json) -> list[str]:
    parameters, *operations = (
        figure(report[key] / 1e6, 3) for key in ("parameters", "accumulates", "multiply_accumulates")
    )
    rate = f"{report['spike_rate']:.1%}" if report["spiking"] else ""
    return [
        name,
        parameters,
        rate,
        *operations,
        figure(report["energy_mj"], 3),
        figure(report["dense_energy_mj"], 3),
    ]


def paper(job: Job) -> None:
    """Scores, firing rates and energy of each models/paper*-transmission*.safetensors"""
    scores, energies = [], [TABLE_I]
    for path in sorted(MODELS.glob("paper*-transmission*.safetensors"), key=lambda path: len(path.name)):
        name = f"`{path.stem.replace('-transmission', '')}`"
        reports = on_both(job, path, targets.digits(job), "transmission")
        scores += [[f"{name}, {SOURCES[source]}", *cells(it["model"])] for source, it in reports.items()]
        energies.append(energy(name, reports["virtual"]))
    energies.append(energy("`transmission`", on_bench(job, "transmission", targets.digits(job))))
    publish("paper", table(["Moving digits", *SCORES], scores))
    head = ["", "Parameters, M", "Spike rate", "ACs, M", "MACs, M", "Energy, mJ", "If dense, mJ"]
    publish("energy", table(head, energies))


def nmnist(job: Job) -> None:
    """`paper-small` on a real camera's recordings"""
    model = MODELS / "paper-small-nmnist.safetensors"
    shown = "--targets", targets.digits(job), "--mean-of", job.given("mnist-train")
    report = job.json("eval", job.given("nmnist"), "--model", model, *shown)
    rows = [
        [name, *cells(report[key])[:3]]
        for name, key in (("`paper-small`", "model"), ("Mean image", "mean_image"))
    ]
    publish("nmnist", table([f"{report['samples']} test recordings", *SCORES[:3]], rows))
