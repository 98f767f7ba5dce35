"""Times a training step of the U-Net in goldeye and in PyTorch, on the same cores, and prints the ratio.

    python bench/u_net.py target/release/goldeye [--preset small paper] [--threads 1 2]

A step is the forward pass, the mean squared error, the backward pass, clipping and AdamW, in float32.
goldeye is timed as users run it, by `speckle train`. PyTorch gets the same layers and batch, its inputs ready
in memory, a fused optimiser and the faster of its two memory formats. Each figure is a median.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

# The side, the batch, and the number of steps that are timed.
PRESETS = {"small": (32, 32, 25), "paper": (256, 8, 3)}


def pair(inputs: int, width: int) -> nn.Sequential:
    """The norm's offset stands in for the convolution's bias."""
    layers: list[nn.Module] = []
    for channels in (inputs, width):
        layers += [nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True)]
    return nn.Sequential(*layers)


class UNet:
    def __init__(self, widths: list[int]) -> None:
        self.down = [pair(inputs, width) for inputs, width in pairwise([1, *widths])]
        levels = list(pairwise(widths))[::-1]
        self.spread = [nn.ConvTranspose2d(below, width, 2, stride=2) for width, below in levels]
        self.up = [pair(2 * width, width) for width, _ in levels]
        self.out = nn.Conv2d(widths[0], 1, 1)
        self.layers = nn.ModuleList([*self.down, *self.spread, *self.up, self.out])

    def __call__(self, frames: torch.Tensor) -> torch.Tensor:
        skips = [self.down[0](frames)]
        for down in self.down[1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        below = skips.pop()
        for spread, up in zip(self.spread, self.up, strict=True):
            below = up(torch.cat([spread(below), skips.pop()], dim=1))
        return torch.sigmoid(self.out(below))


def time_torch(ours: dict[str, Any], steps: int, memory_format: torch.memory_format) -> float:
    """Milliseconds for a step of the network that goldeye has reported."""
    network, side = UNet(ours["network"]["widths"]), ours["network"]["side"]
    parameters = list(network.layers.to(memory_format=memory_format).parameters())
    assert sum(tensor.numel() for tensor in parameters) == ours["parameters"], "the networks differ"
    optimiser = torch.optim.AdamW(parameters, 2e-4, fused=True)
    frames, objects = torch.rand(2, ours["batch"], 1, side, side)
    times = []
    for _ in range(1 + steps):
        start = time.perf_counter()
        optimiser.zero_grad()
        nn.functional.mse_loss(network(frames), objects).backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def time_goldeye(binary: str, preset: str, threads: int) -> dict[str, Any]:
    side, batch, steps = PRESETS[preset]
    with tempfile.TemporaryDirectory() as folder:
        for seed, name in enumerate(["speckles", "objects"]):
            images = np.random.default_rng(seed).random(((1 + steps) * batch + 1, side, side), np.float32)
            np.save(Path(folder, name), images)
        command = [binary, "speckle", "train", folder, "--out", f"{folder}/model.safetensors"]
        options = f"--preset {preset} --batch {batch} --threads {threads} --epochs 1 --validation 1"
        done = subprocess.run([*command, *options.split(), "--schedule", "plateau"], capture_output=True)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    report: dict[str, Any] = json.loads(done.stdout)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("goldeye", help="the binary, from a release build")
    parser.add_argument("--preset", nargs="+", choices=list(PRESETS), default=list(PRESETS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    args = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    print(f"PyTorch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}")
    print("preset threads  goldeye ms  PyTorch ms: channels first, last  ratio")
    for preset in args.preset:
        for threads in sorted(args.threads, reverse=True):
            os.sched_setaffinity(0, cores[:threads])
            torch.set_num_threads(threads)
            ours, formats = (
                time_goldeye(args.goldeye, preset, threads),
                [torch.contiguous_format, torch.channels_last],
            )
            first, last = (time_torch(ours, PRESETS[preset][2], each) for each in formats)
            ratio = min(first, last) / ours["step_ms"]
            print(f"{preset:6} {threads:7} {ours['step_ms']:11.1f} {first:27.1f} {last:5.1f} {ratio:6.2f}")


if __name__ == "__main__":
    main()
