"""Data sets, and running, training and scoring models."""

import csv
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import command

import goldeye
from goldeye import Dataset, GoldeyeError, GoldeyeWarning, Model, Recording


def test_run_gives_every_column_and_image_of_infer(
    builtin: Model, recording: Recording, tmp_path: Path
) -> None:
    command("infer", recording, "--out", tmp_path, "--step-images")
    results = builtin.run(recording, step_images=True)
    for table, name in [(results.steps, "tracks.csv"), (results.segments, "segments.csv")]:
        rows = list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        for column in rows[0]:
            cells = [row[column] for row in rows]
            if column not in table:
                assert not any(cells), column
            elif table[column].dtype.kind == "U":
                assert table[column].tolist() == cells
            else:
                written = [json.loads(cell or "NaN") for cell in cells]
                np.testing.assert_allclose(table[column], written, rtol=1e-6, err_msg=column)
    assert results.steps["t_us"].dtype == np.int64 and results.steps["present"].dtype == bool
    assert results.images.max() > 0.9
    for name in ("images", "measured", "step_images"):
        assert np.array_equal(getattr(results, name), np.load(tmp_path / f"{name}.npy"))


def test_arrays_give_the_recordings_results(builtin: Model, recording: Recording) -> None:
    expected = builtin.run(recording.path)
    bins = recording.bin(model=builtin, dtype="float32")
    batch = builtin.run_counts(bins.counts.reshape(4, 18, 2, 32, 32), simulated=True)
    assert np.array_equal(batch.images, expected.images) and np.array_equal(
        batch.steps["x"], expected.steps["x"]
    )
    assert builtin.run_counts(bins.segment(2)).segments["unvalidated"].tolist() == [True]

    runner = pickle.loads(pickle.dumps(builtin)).runner()
    for number in range(4):
        runner.reset()
        steps = [runner.step(counts) for counts in bins.segment(number)]
        assert [step.y for step in steps] == expected.steps["y"][expected.steps["segment"] == number].tolist()
        assert np.array_equal(steps[-1].image, expected.images[number])


def test_marked_segments_are_warned_of(builtin: Model) -> None:
    with pytest.warns(GoldeyeWarning) as caught:
        results = builtin.run(goldeye.simulate(count=6, fault="lose-closing:3"))
    assert any("marked `damaged`" in str(warning.message) for warning in caught)
    assert results.segments["damage"][3] == "trigger"


@pytest.mark.parametrize(
    ("counts", "error", "message"),
    [
        (np.zeros((3, 32, 32, 2)), ValueError, r"shape \(steps, 2, 32, 32\) or .*, not \(3, 32, 32, 2\)"),
        (np.zeros((2, 32, 32)), ValueError, "shape"),
        (np.zeros((0, 2, 32, 32)), ValueError, "shape"),
        (np.full((1, 2, 32, 32), 0.5), ValueError, "whole numbers"),
        (np.full((1, 2, 32, 32), -1), ValueError, "whole numbers"),
        (np.full((1, 2, 32, 32), np.nan), ValueError, "whole numbers"),
        (np.zeros(5, goldeye.EVENT), TypeError, "counts are numbers"),
        ("run.raw", TypeError, "counts are numbers"),
    ],
)
def test_bad_counts_are_refused(
    builtin: Model, counts: np.ndarray, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        builtin.run_counts(counts)


def test_bad_calls_name_their_cause(builtin: Model, recording: Recording, dataset: Dataset) -> None:
    with pytest.raises(TypeError, match="run_counts"):
        builtin.run(np.zeros((1, 2, 32, 32)))
    with pytest.raises(GoldeyeError, match="choose spike or candle"):
        builtin.run(recording, engine="gpu")
    with pytest.raises(GoldeyeError, match="takes a 640x480 sensor"):
        builtin.run(goldeye.simulate(count=1, bench_sensor=(1280, 720)))
    with pytest.raises(GoldeyeError, match="built-in model: transmission"):
        Model("transmision")
    with pytest.raises(GoldeyeError, match="keeps its network"):
        goldeye.train(dataset, model=builtin, preset="paper")
    with pytest.raises(GoldeyeError, match="not a data set"):
        Dataset(recording)


def test_a_data_set_holds_the_recordings_bins_and_labels(recording: Recording, tmp_path: Path) -> None:
    made = goldeye.make_dataset(recording, out=tmp_path / "four.gset", targets="demo", trust_labels=True)
    dataset = Dataset(made, model="transmission")
    assert (len(dataset), dataset.steps, made.grid, dataset.grid) == (4, 18, (64, 64), (32, 32))
    bins = recording.bin(model="transmission")
    labels = np.genfromtxt(recording.path.with_suffix(".csv"), delimiter=",", names=True)
    for number, sample in enumerate(dataset):
        assert np.array_equal(sample.counts, bins.segment(number))
        rows = labels[labels["segment"] == number]
        np.testing.assert_allclose(sample.track, np.c_[rows["x"], rows["y"]], atol=1e-5)
        assert sample.image.shape == (28, 28) and sample.image.max() == 1
    assert np.array_equal(dataset[-1].counts, bins.segment(3)) and dataset.identities["target"].tolist() == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_data_loader_with_workers_takes_it(dataset: Dataset, start: str) -> None:
    from torch.utils.data import DataLoader

    pooled = Dataset(dataset, grid=(16, 16))
    batches = list(DataLoader(pooled, batch_size=8, num_workers=2, multiprocessing_context=start))
    assert batches[0].counts.shape == (8, 6, 2, 16, 16)
    for field, parts in enumerate(zip(*batches, strict=True)):
        assert np.array_equal(np.concatenate(parts), [sample[field] for sample in pooled])


def test_train_and_score_give_what_the_commands_do(dataset: Dataset, tmp_path: Path) -> None:
    model = goldeye.train(dataset, preset="paper-small", width=0.25, grid=(16, 16), epochs=1, allow_poor=True)
    model.save(tmp_path / "ours.safetensors")
    options = [
        "--preset",
        "paper-small",
        "--width",
        "0.25",
        "--grid",
        "16,16",
        "--epochs",
        "1",
        "--allow-poor",
    ]
    report = command("train", dataset, *options, "--out", tmp_path / "its.safetensors")
    assert (tmp_path / "ours.safetensors").read_bytes() == (tmp_path / "its.safetensors").read_bytes()
    assert model.held_out == json.loads(report) and "IoU" in repr(model.held_out)

    scores = Model().score(count=12, thickness_mm=10)
    assert scores == json.loads(command("eval", "--count", "12", "--thickness-mm", "10", "--json"))
