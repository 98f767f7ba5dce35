"""Runs the named parts, or all. Each rewrites its own table in the docs, or its own picture."""

import argparse
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from .job import ROOT, Failed, Job, Missing
from .pictures import demo, gallery
from .results import changes, paper, slab, speckle, teach
from .speed import endpoints, network, package, propagation, scaling, service

PARTS: dict[str, Callable[[Job], None]] = {
    part.__name__: part
    for group in (
        [slab.slab, slab.shapes, slab.grey, changes.rigs, changes.few, teach.teach, changes.limits],
        [paper.paper, paper.nmnist],
        [speckle.glass, speckle.correlation, speckle.study],
        [network.step, network.training, service.latency, service.rate],
        [package.binning, package.inference, propagation.propagation],
        [scaling.wide, scaling.many, scaling.files, scaling.others, scaling.calls, endpoints.endpoints],
        [gallery.gallery, demo.animation, demo.dashboard],
    )
    for part in group
}

PATHS = {
    "baseline": "an older goldeye, to time in the same run",
    "service": "the benchmark `service`, if it is built already [default: cargo builds it]",
    "mnist-train": "MNIST's train-images-idx3-ubyte.gz",
    "mnist-test": "MNIST's t10k-images-idx3-ubyte.gz",
    "kmnist-test": "KMNIST's t10k-images-idx3-ubyte.gz, of which the last 3,000 are used",
    "nmnist": "N-MNIST's test recordings joined into one RAW file, with its labels beside it",
    "recordings": "a folder of real .raw recordings",
    "glass": "the folder `raw data` of zcshinee/Scattering",
    "stacks": "a folder of the .npy test frames of bu-cisl/Deep-Speckle-Correlation",
    "separate": "a folder of another simulator's recordings, each with its labels beside it: "
    "transmission.raw and reflection.raw of test images, and for a rig such as `lab`, lab-training.raw "
    "and lab.raw",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench/run",
        description=f"{__doc__}\n@FILE reads more arguments from a file, one a line.",
        epilog="parts:\n" + "\n".join(f"  {name:14}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        fromfile_prefix_chars="@",
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    release = ROOT / "target/release/goldeye"
    parser.add_argument("--goldeye", type=Path, default=release, metavar="PATH", help="the binary to measure")
    for name, meaning in PATHS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="PATH", help=meaning)
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(sorted(unknown))}; choose among {', '.join(PARTS)}")
    return options


def main() -> None:
    options = parse()
    left_out = []
    for name in options.parts or PARTS:
        print(f"=== {name}", flush=True)
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="goldeye-bench-") as folder:
            try:
                PARTS[name](Job(options, Path(folder)))
                print(f"{name} took {time.monotonic() - start:.0f} s", flush=True)
            except Exception as error:
                reason = error if isinstance(error, Missing | Failed) else traceback.format_exc()
                print(f"{name} was not measured: {reason}", file=sys.stderr, flush=True)
                left_out.append(name)
    if left_out:
        sys.exit(f"Left as they were: {', '.join(left_out)}")


if __name__ == "__main__":
    main()
