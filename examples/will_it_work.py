# %% [markdown]
# # Will my experiment work?
#
# From a recording to a figure, and then a sweep over the slab's thickness and the camera's threshold.
# **All of it is simulated.** Run it as a script, or cell by cell in Jupyter (with jupytext) or VS Code.
# It needs goldeye and matplotlib, and writes two pictures into the current folder.

# %%
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import goldeye

# %% [markdown]
# ## From a recording to a figure
#
# The virtual bench stands in for a camera. For your own file, use `goldeye.Recording("run.raw")`.

# %%
recording = goldeye.simulate(count=4)
events, edges = recording.read()
print(f"{recording}: {len(events)} events, {len(edges)} edges")

model = goldeye.Model("transmission")
bins = recording.bin(model=model)
results = model.run(recording)

# %%
figure, axes = plt.subplots(3, len(results.images), figsize=(9, 7), layout="constrained")
for number, (seen, track, image) in enumerate(axes.T):
    off, on = bins.segment(number).sum(axis=0)
    seen.imshow(on - off, cmap="magma")
    seen.set(title=f"Segment {number}: ON - OFF", xticks=[], yticks=[])
    steps = results.steps["segment"] == number
    track.plot(results.steps["x"][steps], results.steps["y"][steps], ".-")
    track.set(title="Track", xlim=(0, 1), ylim=(1, 0), aspect="equal")
    image.imshow(results.images[number], cmap="gray", vmin=0, vmax=1)
    image.set(title="Image", xticks=[], yticks=[])
figure.suptitle("Digits behind 12 mm of scattering medium" + " (simulated)" * recording.simulated)
figure.savefig("recording.png")

# %% [markdown]
# ## Before the bench is built
#
# Describe your bench in `BENCH`; `help(goldeye.simulate)` lists its settings. For each slab and threshold a
# small model learns from one recording, as yours would, and is scored on a second one, of other targets.
# An experiment works if the image is surely better than a guess, and the track as good as you need. A full
# training on more targets does better than this short one, and varies less, so read the result as a floor.

# %%
BENCH = {"scattering_per_mm": 6.0, "frames": 6}
THICKNESSES_MM = [12, 48]
THRESHOLDS = [0.15, 0.9]
NEEDED_TRACK_MM = 1.0


def score_bench(thickness_mm: float, threshold: float) -> goldeye.Scores:
    bench: dict[str, Any] = {**BENCH, "thickness_mm": thickness_mm, "threshold": threshold}
    training = goldeye.simulate(count=160, **bench)
    check = goldeye.simulate(first=160, count=40, seed=1, **bench)
    labels: dict[str, Any] = {"targets": "demo", "trust_labels": True}
    model = goldeye.train(training, grid=(16, 16), width=0.25, epochs=30, batch=16, allow_poor=True, **labels)
    return model.score(check, **labels)


sweep = [[score_bench(thickness, threshold) for thickness in THICKNESSES_MM] for threshold in THRESHOLDS]

# %%
figure, plot = plt.subplots(layout="constrained")
print("Threshold  Slab, mm   IoU  Track, mm  Simulated verdict")
for threshold, row in zip(THRESHOLDS, sweep, strict=True):
    for thickness, scores in zip(THICKNESSES_MM, row, strict=True):
        own = scores["model"]
        verdict = "works" if own["track_mm"] <= NEEDED_TRACK_MM else "the track is too coarse"
        if scores["intervals"]["gain"]["iou"][0] <= 0:
            verdict = "the image is no better than a guess"
        print(f"{threshold:9} {thickness:9} {own['iou']:5.2f} {own['track_mm']:10.1f}  {verdict}")
    low, high = np.transpose([scores["intervals"]["model"]["iou"] for scores in row])
    plot.plot(
        THICKNESSES_MM, [scores["model"]["iou"] for scores in row], "o-", label=f"Threshold {threshold}"
    )
    plot.fill_between(THICKNESSES_MM, low, high, alpha=0.2)
plot.axhline(sweep[0][0]["mean_image"]["iou"], color="grey", linestyle="--", label="The mean image")
plot.set(
    title="Simulated", xlabel="Thickness of the slab, mm", ylabel="IoU on new targets, with its interval"
)
plot.legend()
figure.savefig("sweep.png")
