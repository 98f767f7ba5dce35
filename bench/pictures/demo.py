"""The demo, as goldeye itself draws it."""

import numpy as np
from PIL import Image, ImageSequence  # type: ignore[import-not-found, unused-ignore]

from ..job import PICTURES, ROOT, Job


def animation(job: Job) -> None:
    """demo.gif"""
    job.goldeye("simulate --count 3 --smoothness 0.8 --out run.raw")
    job.goldeye("infer run.raw --animation --animation-fps 7 --out seen")
    # Fewer colours keep it small enough for a README.
    drawn = Image.open(job.folder / "seen/animation.gif")
    frames = [frame.convert("RGB") for frame in ImageSequence.Iterator(drawn)]
    palette = Image.fromarray(np.vstack(frames)).quantize(40, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        PICTURES / "demo.gif",
        save_all=True,
        append_images=rest,
        optimize=False,
        duration=drawn.info["duration"],
        loop=0,
    )


def dashboard(job: Job) -> None:
    """dashboard.png"""
    env = {"GOLDEYE": str(job.given("goldeye")), "GOLDEYE_PICTURE": str(PICTURES / "dashboard.png")}
    job.run(["node", "--test", "bench/pictures/dashboard.js"], env, ROOT)
