"""Writes the MATLAB files beside it. Needs SciPy and h5py."""

from pathlib import Path

import h5py
import numpy as np
from scipy.io import savemat

HERE = Path(__file__).parent
# Height, width and images.
LEVELS = (20 * np.arange(11) + np.arange(30).reshape(5, 6, 1)).astype(np.uint8)

if __name__ == "__main__":
    savemat(HERE / "plain.mat", {"exposure_ms": 2.0, "I": LEVELS.astype(np.uint16), "note": "ground glass"})
    savemat(
        HERE / "packed.mat", {"frames": LEVELS.astype(float), "first": LEVELS[..., 0]}, do_compression=True
    )
    with h5py.File(HERE / "hdf5.mat", "w", userblock_size=512) as file:
        file.create_dataset("frames", data=LEVELS.T.astype(np.float32), compression="gzip")
        file["labels"] = np.arange(11.0).reshape(11, 1)
    with (HERE / "hdf5.mat").open("r+b") as start:
        start.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
