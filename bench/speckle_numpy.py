"""Times `goldeye speckle simulate` beside NumPy's FFT propagation of the same grid, and compares the frames.

    python bench/speckle_numpy.py [--goldeye target/release/goldeye] [--size 256] [--ballistic 0]

goldeye's time is that of the whole command, files included. NumPy's leaves out its set-up and writes nothing.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class AngularSpectrum:
    """Mirrors, free space, screen and iris, free space, camera: four FFTs a frame, in single precision."""

    def __init__(self, about: dict[str, Any], screen: Array, side: int) -> None:
        setup, pitch = about["setup"], about["screen_pitch_um"]
        wavelength = setup["wavelength_nm"] * 1e-3
        x = centres(side, pitch)
        frequency = np.fft.fftfreq(side, pitch)
        squared = frequency[:, None] ** 2 + frequency**2
        self.legs = []
        for distance in (setup["object_cm"] * 1e4, setup["camera_cm"] * 1e4):
            transfer = np.exp(2j * np.pi * distance * (np.sqrt(wavelength**-2 - squared) - 1 / wavelength))
            # Steeper light would leave the grid and come back in on its other side.
            stays = np.abs(frequency) * wavelength * distance < side * pitch / 2
            self.legs.append((transfer * np.outer(stays, stays)).astype(np.complex64))
        iris = np.hypot(x[:, None], x) <= setup["iris_mm"] * 500
        phase = np.pad(screen, (side - len(screen)) // 2)
        self.diffuser = (np.exp(1j * phase) * iris).astype(np.complex64)

        mirrors, mirror = setup["mirrors"], setup["mirror_um"]
        distance = np.abs(x[:, None] - centres(mirrors, mirror))
        cover = np.clip((pitch + mirror) / 2 - distance, 0, min(pitch, mirror)) / pitch
        shows = np.eye(28)[(2 * np.arange(mirrors) + 1) * 28 // (2 * mirrors)]
        self.onto_grid = (cover @ shows).astype(np.float32)
        pixels = centres(setup["window"], setup["pixel_um"])
        interpolate = np.clip(1 - np.abs(pixels[:, None] - x) / pitch, 0, 1)
        self.onto_frame = interpolate.reshape(setup["size"], -1, side).mean(axis=1).astype(np.float32)

    def frame(self, target: Array) -> Array:
        field = self.onto_grid @ (target > 0).astype(np.float32) @ self.onto_grid.T
        field = np.fft.ifft2(np.fft.fft2(field) * self.legs[0]) * self.diffuser
        field = np.fft.ifft2(np.fft.fft2(field) * self.legs[1])
        return np.asarray(self.onto_frame @ np.abs(field) ** 2 @ self.onto_frame.T)


def centres(count: int, pitch: float) -> Array:
    return (np.arange(count) + 0.5 - count / 2) * pitch


def simulate(command: list[str], out: Path, threads: int) -> float:
    """The seconds that the command takes."""
    environment = os.environ | {"RAYON_NUM_THREADS": str(threads)}
    start = time.perf_counter()
    subprocess.run([*command, "--out", str(out)], check=True, env=environment, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--goldeye", default="target/release/goldeye")
    parser.add_argument("--size", type=int, default=256, help="a divisor of 512")
    parser.add_argument("--ballistic", type=float, default=0.0)
    parser.add_argument("--count", type=int, default=500, help="frames that goldeye makes")
    parser.add_argument("--compared", type=int, default=8, help="frames that NumPy makes")
    args = parser.parse_args()
    command = [args.goldeye, "speckle", "simulate", f"--size={args.size}", f"--ballistic={args.ballistic}"]

    with tempfile.TemporaryDirectory() as scratch:
        ours = {
            threads: simulate([*command, f"--count={args.count}"], Path(scratch, str(threads)), threads)
            / args.count
            for threads in sorted({1, len(os.sched_getaffinity(0))})
        }
        folder = Path(scratch, "compared")
        simulate([*command, f"--count={args.compared}", "--screens"], folder, 1)
        about = json.loads((folder / "simulation.json").read_text())
        frames, targets, screens = (np.load(folder / f"{n}.npy") for n in ("speckles", "objects", "screens"))

    for threads, seconds in ours.items():
        print(f"goldeye on {threads} thread(s): {seconds * 1e3:.2f} ms a frame")
    for side in (len(screens[0]), 2 * len(screens[0])):
        peer = AngularSpectrum(about, screens[0], side)
        times, correlations = [], []
        for frame, target in zip(frames, targets, strict=True):
            start = time.perf_counter()
            theirs = peer.frame(target)
            times.append(time.perf_counter() - start)
            correlations.append(np.corrcoef(frame.ravel(), theirs.ravel())[0, 1])
        ratios = " and ".join(f"{np.median(times) / seconds:.0f}" for seconds in ours.values())
        print(
            f"NumPy on {side} x {side}: {np.median(times) * 1e3:.0f} ms a frame, {ratios} times as long; "
            f"least correlation {min(correlations):.5f}"
        )


if __name__ == "__main__":
    main()
