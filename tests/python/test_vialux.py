"""The example that `goldeye stimulus --display vialux` writes, against a stand-in for ALP4lib."""

import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from conftest import GOLDEYE, run


def test_the_example_loads_each_picture_and_plays_once(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    run(GOLDEYE, "stimulus", "--display", "vialux", "--size", "132x128", "--count", "2", "--out", tmp_path)
    dmd = Mock(nSizeX=132, nSizeY=128)
    monkeypatch.setitem(sys.modules, "ALP4", Mock(ALP4=Mock(return_value=dmd)))
    monkeypatch.setattr(sys, "argv", ["play_vialux.py", str(tmp_path / "batch-000.npy")])
    runpy.run_path(str(tmp_path / "play_vialux.py"), run_name="__main__")

    pictures = np.array([call.kwargs["imgData"] for call in dmd.SeqPut.call_args_list])
    assert pictures.shape == (50, 132 * 128)
    assert list(pictures.max(axis=1)) == 2 * (18 * [255] + 7 * [0])
    dmd.SetTiming.assert_called_once_with(pictureTime=10_000)
    dmd.Run.assert_called_once_with(loop=False)
    dmd.Free.assert_called_once()
