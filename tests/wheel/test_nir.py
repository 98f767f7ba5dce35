"""NIR files, run in snnTorch, give the spikes of goldeye's own layers."""

from pathlib import Path

import nir
import numpy as np
import pytest
import torch
from conftest import ROOT
from snntorch.import_nir import import_from_nir

import goldeye
from goldeye import Dataset, GoldeyeError, Model, Recording
from goldeye.nir import parts, to_nir

SNNTORCH_DT = 1e-4

pytestmark = pytest.mark.filterwarnings("ignore:nirtorch.load:DeprecationWarning")


def doubled(spikes: np.ndarray) -> np.ndarray:
    return spikes.repeat(2, -1).repeat(2, -2)


def input_of(part: str, trace: dict[str, np.ndarray]) -> np.ndarray:
    """What the host gives a part, as the docs have it."""
    module, _, block = part.partition(".")
    if block in ("", "down0"):
        return trace[f"{module}.input"]
    if block == "out":
        return trace[f"{module}.up0b"]
    level = int(block[-1])
    if block.startswith("down"):
        return trace[f"{module}.down{level - 1}b"]
    below = trace[f"{module}.down3b" if level == 2 else f"{module}.up{level + 1}b"]
    return np.concatenate([doubled(below), trace[f"{module}.down{level}b"]], axis=1)


def check_parts(model: Model, counts: np.ndarray, folder: Path) -> None:
    trace = model.trace(counts)
    spikes = differing = 0
    for part in parts(model):
        nir.write(folder / "part.nir", to_nir(model, part, dt=SNNTORCH_DT))
        network = import_from_nir(nir.read(folder / "part.nir"))
        module = part.partition(".")[0]
        fired: dict[str, list[np.ndarray]] = {}
        for node, neurons in network.named_children():
            if node.endswith("_neurons"):
                steps = fired.setdefault(f"{module}.{node.removesuffix('_neurons')}", [])
                neurons.register_forward_hook(
                    lambda _, __, output, steps=steps: steps.append(output[0].numpy())
                )
        with torch.no_grad():
            outputs = [network(torch.from_numpy(values[None]))[0][0] for values in input_of(part, trace)]
        assert fired or part.endswith("out")
        for layer, steps in fired.items():
            spikes += trace[layer].sum()
            differing += np.count_nonzero(np.stack(steps) != trace[layer])
        if part.endswith(("tracker", "out")):
            np.testing.assert_allclose(np.stack(outputs), trace[f"{module}.out"], atol=1e-4)
    print(f"{differing} of {spikes:.0f} spikes differ")
    # Rounding may flip a spike whose membrane is at the threshold.
    assert spikes > 100 and differing <= 1e-5 * spikes


def test_the_built_in_tracker(builtin: Model, recording: Recording, tmp_path: Path) -> None:
    assert parts(builtin) == ["tracker"]
    check_parts(builtin, recording.bin(model=builtin).segment(1), tmp_path)


def test_every_layer_of_the_papers_network(paper: Model, recording: Recording, tmp_path: Path) -> None:
    assert len(parts(paper)) == 1 + 2 * 8
    check_parts(paper, recording.bin(model=paper).segment(1), tmp_path)


def test_an_odd_grid_is_pooled_whole(tmp_path: Path) -> None:
    model = Model(ROOT / "models/paper-small-nmnist.safetensors")
    assert "coarse.down3" in parts(model)
    check_parts(model, np.random.default_rng(0).poisson(0.5, (5, *model.bin_shape)), tmp_path)
    with pytest.raises(GoldeyeError, match=r"coarse\.up2a: it crops"):
        to_nir(model, "coarse.up2", dt=1e-3)


def test_what_nir_lacks_is_refused_by_name(builtin: Model, paper: Model, dataset: Dataset) -> None:
    with pytest.raises(GoldeyeError, match=r"decoder\.dense0: its neurons reset by subtraction"):
        to_nir(builtin, "decoder", dt=1e-3)
    with pytest.raises(GoldeyeError, match=r"no upsampling, which coarse\.up2a needs.*coarse\.down0"):
        to_nir(paper, "coarse", dt=1e-3)
    with pytest.raises(GoldeyeError, match=r"tracker\.conv0: it has ReLU"):
        to_nir(goldeye.untrained(dataset, preset="paper-small", non_spiking=True), dt=1e-3)
    with pytest.raises(GoldeyeError, match="its parts are tracker, decoder"):
        to_nir(builtin, "front_end", dt=1e-3)
