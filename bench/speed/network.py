"""A step of each network and a sample of training, beside the peers and an older goldeye."""

import itertools
import json
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..job import ROOT, Failed, Job, Json
from ..pages import figure, publish_timing, table
from .rounds import best, median_s

THREADS = (1, 2)
RATES = (0.16, 0.05)
STEPS = 18
TRAINED = ROOT / "models/paper-transmission.safetensors"
PEERS = {"spikingjelly": "SpikingJelly", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}


def programs(job: Job) -> list[str]:
    return ["goldeye", "baseline"] if job.options.baseline else ["goldeye"]


def untrained(job: Job, rate: float) -> Path:
    """`paper` with random weights, and thresholds at which that share of the inputs spikes on noise.

    The oldest program writes the file, so that all time the same weights.
    """
    path = job.folder / f"paper-{rate}.safetensors"
    if not path.exists():
        words = f"bench --preset paper --spike-rate {rate} --input noise --seconds 0 --save"
        job.run(job.command(words, path, program=programs(job)[-1]))
    return path


def noise(*shape: int) -> NDArray[np.float32]:
    """As `goldeye bench --input noise`."""
    return np.random.default_rng(0).poisson(1, shape).astype(np.float32)


def bench(job: Job, model: object, words: str, program: str = "goldeye", simd: str = "") -> Json:
    command = job.command(f"bench --json --seconds 1 {words} --model", model, program=program)
    report: Json = json.loads(job.run(command, {"GOLDEYE_SIMD": simd} if simd else {}))
    return report


def peer_timers(job: Job) -> dict[tuple[str, str, int], Callable[[], float]]:
    import goldeye

    from ..peers import paper_network as peer

    model = goldeye.Model(untrained(job, RATES[0]))
    exported = job.folder / "paper.onnx"
    with warnings.catch_warnings(action="ignore"):
        peer.export(model, exported)
    bins = noise(STEPS, 1, *model.bin_shape)
    runtimes = {
        "spikingjelly": partial(peer.in_spikingjelly, model),
        "onnxruntime": partial(peer.in_onnx_runtime, exported),
        "openvino": partial(peer.in_openvino, exported),
    }
    expected = peer.expected_logits(model, bins[:2]).ravel()
    for name, start in {**runtimes, "openvino": partial(peer.in_openvino, exported, in_float32=True)}.items():
        *_, logits = map(start(1), bins[:2])
        likeness = np.corrcoef(np.ravel(logits), expected)[0, 1]
        print(f"{name}'s second image correlates with the package's at {likeness:.4f}", flush=True)
        # In a random network, one spike that rounding flips sets off many others.
        if not likeness > 0.5:
            raise Failed(f"{name} runs another network")
    return {
        (name, "peer", threads): partial(
            median_s, map(start(threads), itertools.cycle(bins)).__next__, 0.5, STEPS
        )
        for name, start in runtimes.items()
        for threads in THREADS
    }


def step(job: Job) -> None:
    """One step of each network, and of `paper` in three other runtimes"""
    timers = peer_timers(job)
    spike_rates: dict[str, float] = {}

    def add(row: str, model: object, words: str, program: str = "goldeye", simd: str = "") -> None:
        def step_s(threads: int) -> float:
            report = bench(job, model, f"{words} --threads {threads}", program, simd)
            if program == "goldeye":
                spike_rates[row] = report["spike_rate"]
            return float(report["step_ms"] / 1e3)

        timers.update({(row, program, threads): partial(step_s, threads) for threads in THREADS})

    compared = {f"`paper` at {rate:.0%}": rate for rate in RATES}
    for simd, (row, rate), program in itertools.product(("", "avx2"), compared.items(), programs(job)):
        add(row + ", AVX2" * bool(simd), untrained(job, rate), "--input noise", program, simd)
    columns = list(compared)
    if TRAINED.exists():
        columns.append("`paper`, trained")
        add(columns[-1], TRAINED, "--input bench")
    add("`transmission`", "transmission", "--input bench")
    times = best(timers, rounds=3)

    def ms(row: str, program: str) -> list[str]:
        return [figure(1e3 * times[row, program, threads], 3) for threads in THREADS]

    def ratios(slow: tuple[str, str], row: str) -> str:
        if (*slow, THREADS[0]) not in times:
            return ""
        return "; ".join(
            f"{times[(*slow, threads)] / times[row, 'goldeye', threads]:.2f}" for threads in THREADS
        )

    head = ["1 thread, ms", "2 threads, ms"]
    older = ["Baseline over this"] if job.options.baseline else []
    ours = table(
        ["goldeye", "Spike rate", *head, *older],
        (
            [row, f"{rate:.1%}", *ms(row, "goldeye"), *(ratios((row, "baseline"), row) for _ in older)]
            for row, rate in spike_rates.items()
        ),
    )
    theirs = table(
        ["`paper` in", *head, *(f"Over {row}" for row in columns)],
        (
            [f"{title} {version(name)}", *ms(name, "peer"), *(ratios((name, "peer"), row) for row in columns)]
            for name, title in PEERS.items()
        ),
    )
    publish_timing("step", f"{ours}\n\n{theirs}")


def training(job: Job) -> None:
    """Training `paper`, beside SpikingJelly"""
    import goldeye

    from ..peers import paper_network as peer

    threads = THREADS[-1]

    def sample_s(program: str) -> float:
        words = f"--train --input noise --threads {threads}"
        return float(bench(job, untrained(job, RATES[0]), words, program)["s_per_sample"])

    model = goldeye.Model(untrained(job, RATES[0]))
    sample = peer.training_step(model, noise(1, STEPS, *model.bin_shape), threads)
    names = {
        "goldeye": "goldeye",
        "baseline": "The baseline",
        "peer": f"SpikingJelly {version('spikingjelly')}",
    }
    timers = {program: partial(sample_s, program) for program in programs(job)}
    times = best({**timers, "peer": partial(median_s, sample, least_calls=3)}, rounds=2)
    rows = ([names[key], figure(time, 3), f"{time / times['goldeye']:.2f}"] for key, time in times.items())
    publish_timing("training", table(["", "Seconds a sample", "Over goldeye's"], rows))
