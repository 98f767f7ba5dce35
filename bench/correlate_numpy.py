"""Checks `goldeye speckle correlate` against NumPy, on .npy stacks with one frame for each diffuser.

python bench/correlate_numpy.py [--goldeye target/release/goldeye] STACK.npy...
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-5


def full_width(cut: NDArray[np.float64]) -> float:
    """Twice the lag at which an autocovariance falls to half, by linear interpolation."""
    below = int(np.argmax(cut < cut[0] / 2))
    return float(2 * (below - (cut[0] / 2 - cut[below]) / (cut[below - 1] - cut[below])))


def speckle_size(frame: NDArray[np.float64]) -> float:
    autocovariance = np.fft.ifft2(np.abs(np.fft.fft2(frame - frame.mean())) ** 2).real
    return (full_width(autocovariance[0]) + full_width(autocovariance[:, 0])) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--goldeye", default="target/release/goldeye")
    parser.add_argument("stacks", nargs="+", type=Path)
    args = parser.parse_args()
    worst = 0.0
    for path in args.stacks:
        ours = json.loads(subprocess.check_output([args.goldeye, "speckle", "correlate", path, "--json"]))
        frames = np.load(path).squeeze().astype(np.float64)
        size = np.mean([speckle_size(frame) for frame in frames])
        matrix = np.corrcoef(frames.reshape(len(frames), -1))
        between = matrix[np.triu_indices(len(frames), 1)].mean()
        print(
            f"{path.name}: speckle {ours['speckle_px']:.5f} pixels (NumPy {size:.5f}), "
            f"between diffusers {ours['tail']['correlation']:.5f} (NumPy {between:.5f})"
        )
        worst = max(worst, abs(ours["speckle_px"] - size), abs(ours["tail"]["correlation"] - between))
        if ours["matrix"] is not None:
            worst = max(worst, np.abs(matrix - ours["matrix"]).max())
    print(f"largest difference: {worst:.1e}")
    raise SystemExit(int(worst > TOLERANCE))


if __name__ == "__main__":
    main()
