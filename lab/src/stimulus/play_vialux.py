"""Plays one batch of this stimulus on a ViALUX DMD, through ALP4lib (pip install ALP4lib numpy).

Start `goldeye record --out batch-000.raw` first, and then `python play_vialux.py batch-000.npy`.
"""

import json
import sys
from pathlib import Path

import ALP4  # type: ignore[import-not-found, unused-ignore]
import numpy as np


def play(batch: Path) -> None:
    manifest = json.loads((batch.parent / "manifest.json").read_text())
    size = manifest["screen"]["size"]
    pictures = np.load(batch, mmap_mode="r")  # pictures x rows x bytes, eight mirrors to a byte
    dmd = ALP4.ALP4(version="4.3")
    dmd.Initialize()
    try:
        if (dmd.nSizeX, dmd.nSizeY) != (size["width"], size["height"]):
            sys.exit(f"make the stimulus again with --size {dmd.nSizeX}x{dmd.nSizeY}")
        dmd.SeqAlloc(nbImg=len(pictures), bitDepth=1)
        for index, packed in enumerate(pictures):
            mirrors = 255 * np.unpackbits(packed, axis=1, count=size["width"])
            dmd.SeqPut(imgData=mirrors.ravel(), PicOffset=index, PicLoad=1)
        # A dark phase between the pictures would set off a burst of events of its own.
        dmd.SeqControl(ALP4.ALP_BIN_MODE, ALP4.ALP_BIN_UNINTERRUPTED)
        dmd.SetTiming(pictureTime=manifest["frame_us"])
        dmd.Run(loop=False)
        dmd.Wait()
    finally:
        dmd.Halt()
        dmd.Free()


if __name__ == "__main__":
    play(Path(sys.argv[1]))
