"""Events, edges and bins."""

import gc
from pathlib import Path

import numpy as np
import pytest
from conftest import command

import goldeye
from goldeye import GoldeyeError, GoldeyeWarning, Recording


def histogram(events: np.ndarray, bounds_us: np.ndarray, shape: tuple[int, int], pool: int = 1) -> np.ndarray:
    counts = np.zeros((len(bounds_us) - 1, 2, *shape), np.int32)
    step = np.searchsorted(bounds_us, events["t"], side="right") - 1
    inside = (step >= 0) & (step < len(counts))
    events = events[inside]
    np.add.at(counts, (step[inside], events["p"], events["y"] // pool, events["x"] // pool), 1)
    return counts


def test_chunks_hold_what_convert_writes(recording: Recording, tmp_path: Path) -> None:
    command("convert", recording, tmp_path / "all.npy")
    chunks = list(recording.chunks(50_000))
    assert len(chunks) > 5 and all(50_000 <= len(chunk.events) < 60_000 for chunk in chunks[:-1])
    for read in (recording.read(), [np.concatenate(parts) for parts in zip(*chunks, strict=True)]):
        for found, name in zip(read, ["all.npy", "all_triggers.npy"], strict=True):
            written = np.load(tmp_path / name)
            assert found.dtype == written.dtype and len(found) >= 8 and np.array_equal(found, written)
    assert (recording.format, recording.sensor, recording.simulated) == ("EVT2", (640, 480), True)


def test_every_pixel_of_an_hd_sensor_is_binned() -> None:
    recording = goldeye.simulate(
        count=1, frames=3, bench_sensor=(1280, 720), bench_region=(1100, 500, 128, 128)
    )
    bins = recording.bin()
    bounds_us = np.append(bins.segments["start_us"][0], bins.steps["t_us"])
    bounds_us[-1] += 1  # The last bin ends on the last event.
    assert np.array_equal(bins.counts, histogram(recording.read().events, bounds_us, (720, 1280)))
    assert bins.counts[..., 1100:].sum() > 10_000


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32"])
def test_gated_bins_start_at_their_edges(recording: Recording, dtype: str) -> None:
    events, edges = recording.read()
    bins = recording.bin(segments="gate", grid=(160, 120), bin_us=20_000, dtype=dtype)
    assert bins.counts.dtype == dtype and bins.segments["steps"].tolist() == [9] * 4
    for number, start_us in enumerate(edges["t"][edges["p"] == 1]):
        assert np.array_equal(
            bins.segment(number), histogram(events, start_us + 20_000 * np.arange(10), (120, 160), 4)
        )
    with pytest.raises(IndexError):
        bins.segment(4)


@pytest.mark.parametrize("steps", [1, 7, 18, 72, 100])
def test_chunks_of_bins_add_up(recording: Recording, steps: int) -> None:
    whole = recording.bin(model="transmission")
    chunks = list(recording.iter_bins(steps, model="transmission"))
    assert all(len(chunk.counts) == steps for chunk in chunks[:-1])
    assert np.array_equal(np.concatenate([chunk.counts for chunk in chunks]), whole.counts)
    assert [number for chunk in chunks for number in chunk.segments.get("segment", [])] == [0, 1, 2, 3]


def test_arrays_are_a_recording(recording: Recording) -> None:
    events, edges = recording.read()
    tonic_like = np.zeros(len(events), [("t", "i8"), ("x", "i8"), ("y", "i8"), ("p", "?")])
    for field in "txyp":
        tonic_like[field] = events[field]
    copy = Recording.from_arrays(tonic_like, edges, sensor=(640, 480))
    assert np.array_equal(copy.bin(model="transmission").counts, recording.bin(model="transmission").counts)
    folder = copy.path.parent
    del copy
    gc.collect()
    assert not folder.exists()
    with pytest.raises(TypeError, match="structured array with the fields x, y, p, t, not float64"):
        Recording.from_arrays(np.zeros((5, 4)), sensor=(640, 480))


def test_a_file_without_a_size_needs_one(tmp_path: Path) -> None:
    path = tmp_path / "events.csv"
    path.write_text("".join(f"{t % 5},2,1,{t}\n" for t in range(0, 30_000, 101)))
    assert len(Recording(path).read().events) == 298
    with pytest.raises(GoldeyeError, match="states no sensor size"):
        Recording(path).bin()
    assert Recording(path, sensor=(5, 4)).bin().counts.sum(axis=(0, 2, 3)).tolist() == [0, 298]


def test_no_event_is_lost_to_a_short_last_bin_in_silence(tmp_path: Path) -> None:
    path = tmp_path / "events.csv"
    path.write_text("x,y,p,t\n" + "".join(f"1,2,1,{t}\n" for t in range(0, 21_001, 100)))
    recording = Recording(path, sensor=(5, 4))
    bins = recording.bin()
    assert bins.counts.sum(axis=(1, 2, 3)).tolist() == [100, 100, 11]
    assert bins.steps["t_us"].tolist() == [10_000, 20_000, 21_000]
    with pytest.warns(GoldeyeWarning, match="11 events .* are in no bin"):
        assert recording.bin(segments="timer:100000").counts.sum() == 200


def test_a_recordings_trigger_times_go_with_it(recording: Recording, tmp_path: Path) -> None:
    command("convert", recording, tmp_path / "events.csv")
    times = (tmp_path / "events_triggers.csv").rename(tmp_path / "scope.txt")
    copy = Recording(tmp_path / "events.csv", triggers=times)
    labels = recording.path.with_suffix(".csv")
    made = goldeye.make_dataset(
        copy, out=tmp_path / "a.gset", labels=labels, targets="demo", trust_labels=True
    )
    assert (len(made), made.steps) == (4, 18)


def test_defects_are_warned_of_at_the_callers_line(recording: Recording, tmp_path: Path) -> None:
    cut = tmp_path / "cut.raw"
    cut.write_bytes(recording.path.read_bytes()[:-1])
    for call in (Recording(cut).read, lambda: Recording(cut).bin(grid=(8, 6))):
        with pytest.warns(GoldeyeWarning, match="cut short") as caught:
            call()
        assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bin_ms": 3}, TypeError, "no option `bin_ms`; did you mean `bin_us`"),
        ({"bin_us": 1.5}, GoldeyeError, "invalid value '1.5' for '`bin_us`"),
        ({"bin_us": -1}, GoldeyeError, "`bin_us`"),
        ({"bin_us": True}, TypeError, "takes a value"),
        ({"cut_trail": 1}, TypeError, "True or False"),
        ({"grid": {"width": 3}}, TypeError, "`grid` takes numbers"),
        ({"grid": (700, 480)}, GoldeyeError, "finer than"),
        ({"grid": (1, 1), "dtype": "uint8"}, GoldeyeError, "wider `dtype`"),
        ({"dtype": "complex64"}, TypeError, "`dtype` is one of"),
        ({"trigger_channel": 5}, GoldeyeError, "on another channel; choose it with `trigger_channel`"),
    ],
)
def test_bad_options_name_their_cause(
    recording: Recording, options: dict, error: type[Exception], message: str
) -> None:
    with pytest.raises(error, match=message):
        recording.bin(**options)


def test_bad_files_name_their_cause(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match=r"no--such\.raw"):
        Recording(tmp_path / "no--such.raw")
    (tmp_path / "notes.raw").write_text("dear diary")
    with pytest.raises(GoldeyeError, match="not an event recording"):
        Recording(tmp_path / "notes.raw")
    with pytest.raises(FileExistsError, match="`force`"):
        goldeye.simulate(tmp_path / "notes.raw", count=1)


def test_simulate_writes_what_the_command_does(tmp_path: Path) -> None:
    bars = np.zeros((2, 28, 28), bool)
    bars[0, 10:14] = bars[1, :, 5:9] = True
    np.save(tmp_path / "bars.npy", bars)
    faults = ["lose-closing:0", "add-pulse:1"]
    goldeye.simulate(tmp_path / "ours.raw", targets=bars, thickness_mm=8.5, imbalance=-0.1, fault=faults)
    options = ["--thickness-mm=8.5", "--imbalance=-0.1", *(f"--fault={fault}" for fault in faults)]
    command("simulate", "--out", tmp_path / "its.raw", "--targets", tmp_path / "bars.npy", *options)
    for extension in ("raw", "csv"):
        assert (tmp_path / f"ours.{extension}").read_bytes() == (tmp_path / f"its.{extension}").read_bytes()
    assert "thickness_mm: Thickness of the slab" in goldeye.simulate.__doc__
