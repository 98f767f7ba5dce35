import csv
import socket
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from conftest import GOLDEYE, Serve, run
from goldeye_client import Client, GoldeyeError


def test_a_served_recording_gives_the_arrays_of_infer(serve: Serve, recording: Path, tmp_path: Path) -> None:
    run(GOLDEYE, "infer", recording, "--out", tmp_path / "out")
    with open(tmp_path / "out/tracks.csv", newline="") as file:
        rows = list(csv.DictReader(file))

    segments = list(Client(serve("--source", recording)).segments())

    assert [segment.number for segment in segments] == [0, 1, 2]
    assert np.concatenate([it.t_us for it in segments]).tolist() == [int(row["t_us"]) for row in rows]
    assert np.concatenate([it.present for it in segments]).tolist() == [
        row["present"] == "true" for row in rows
    ]
    expected = np.array([(row["x"], row["y"]) for row in rows], np.float32)
    np.testing.assert_array_equal(np.concatenate([it.xy for it in segments]), expected)
    np.testing.assert_array_equal([it.image for it in segments], np.load(tmp_path / "out/images.npy"))
    with open(tmp_path / "out/segments.csv", newline="") as file:
        drifts = [(float(row["drift"]), row["drifted"] == "true") for row in csv.DictReader(file)]
    assert [(it.drift, it.drifted) for it in segments] == drifts
    in_mm = np.array([(row["x_mm"], row["y_mm"]) for row in rows], np.float32)
    np.testing.assert_array_equal(np.concatenate([it.xy_mm for it in segments]), in_mm)


def test_a_live_source_gives_whole_segments_steps_and_events(serve: Serve) -> None:
    client = Client(serve())
    assert next(client.steps())["model"] == client.status()["model"]["id"]
    for segment in islice(client.segments(), 2):
        assert segment.xy.shape == (segment.info["steps"], 2)
        assert segment.info["simulated"]
    counts = np.sum([frame.counts for frame in islice(client.events(), 10)], axis=0)
    assert counts.shape == (480, 640, 2)
    assert counts[176:304, 256:384].sum() > counts.sum() / 2


def test_calls_change_the_daemon(serve: Serve, other_weights: Callable[[str], Path]) -> None:
    url = serve()
    client = Client(url)
    original = client.status()["model"]["id"]
    assert client.swap(other_weights(url))["id"] != original
    assert client.rollback()["id"] == original
    client.reset()
    assert client.status()["totals"]["resets"] == 1
    assert client.call("PUT", "/api/recording", {"on": True})["on"]
    with pytest.raises(GoldeyeError, match="not a whole safetensors file"):
        client.swap(__file__)


def test_the_token_is_sent_and_its_absence_explained(serve: Serve) -> None:
    token = "0123456789abcdef" * 2
    url = serve(GOLDEYE_TOKEN=token)
    assert next(Client(url, token).steps())["model"] == Client(url, token).status()["model"]["id"]
    with pytest.raises(GoldeyeError, match="token"):
        Client(url).status()
    with pytest.raises(GoldeyeError, match="token"):
        next(Client(url).steps())


def test_a_missing_daemon_is_explained() -> None:
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(GoldeyeError, match="goldeye serve"):
            client.status()
        with pytest.raises(GoldeyeError, match="goldeye serve"):
            next(client.segments())
