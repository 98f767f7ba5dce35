"""To SpikingJelly and back."""

from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from spikingjelly.activation_based import neuron
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torch.utils.data import DataLoader, Subset

import goldeye
from goldeye import Dataset, GoldeyeError, Model
from goldeye.spikingjelly import PaperNetwork, to_model, to_module

pytestmark = pytest.mark.filterwarnings("ignore::goldeye.GoldeyeWarning")


def iou(images: np.ndarray, truth: np.ndarray) -> np.ndarray:
    found = images > 0.5
    return (found & (truth > 0.5)).sum((1, 2)) / (found | (truth > 0.5)).sum((1, 2))


def check_floats_agree(module: PaperNetwork, model: Model, counts: np.ndarray) -> None:
    """Rounding may flip a spike at its threshold, which then changes what follows it in that sample."""
    with torch.no_grad():
        output = module(torch.from_numpy(counts))
    results = model.run_counts(counts, engine="candle", step_images=True)
    shown = results.steps["present"].reshape(counts.shape[:2])
    images = results.step_images.reshape(output.image.shape)
    errors = np.abs(output.image.numpy() - images).max((2, 3))[shown]
    track = np.stack([results.steps["x"], results.steps["y"]], -1).reshape(output.track.shape)
    track_errors = np.abs(output.track.numpy() - track)
    print(f"median {np.median(errors):.1e}, most {errors.max():.1e}; track {track_errors.max():.1e}")
    assert shown.mean() > 0.8 and output.image.std() > 1e-3
    assert np.median(errors) < 1e-5 and np.median(track_errors) < 1e-6
    assert np.abs(output.image.numpy() - images)[shown].mean() < 1e-4 and track_errors.mean() < 1e-4


def test_a_trained_model_agrees_in_floats_and_comes_back_whole(paper: Model, dataset: Dataset) -> None:
    module = to_module(paper)
    assert sum(isinstance(part, neuron.LIFNode) for part in module.modules()) == 6 + 2 * 14
    fitting = Dataset(dataset, model=paper)
    check_floats_agree(module, paper, np.stack([fitting[index].counts for index in range(6)]))
    assert to_model(module).id == paper.id


def test_an_odd_grid_with_no_tracker_agrees() -> None:
    model = Model(ROOT / "models/paper-small-nmnist.safetensors")
    counts = np.random.default_rng(0).poisson(0.2, (4, 5, *model.bin_shape))
    counts[:, :, 1, 8:26, 14:19] += 3
    check_floats_agree(to_module(model), model, counts)


@pytest.mark.parametrize("non_spiking", [False, True])
def test_an_untrained_model_agrees_once_its_norms_have_settled(dataset: Dataset, non_spiking: bool) -> None:
    model = goldeye.untrained(dataset, preset="paper-small", grid=(32, 16), non_spiking=non_spiking)
    counts = next(iter(DataLoader(Dataset(dataset, model=model), batch_size=6))).counts
    module = to_module(model).train()
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.momentum = 1.0
    with torch.no_grad():
        module(counts)
    check_floats_agree(module.eval(), to_model(module), counts.numpy())


def test_what_pytorch_trains_the_engine_serves(paper: Model, dataset: Dataset, tmp_path: Path) -> None:
    torch.manual_seed(0)
    samples = Dataset(dataset, model=paper)
    training = Subset(samples, range(30))
    module = to_module(paper).train()
    optimiser = torch.optim.AdamW(module.parameters(), lr=3e-4)
    for counts, image, track in DataLoader(training, batch_size=5):
        output = module(counts)
        tiles = [output.logits, *output.earlier_logits]
        loss = sum(binary_cross_entropy_with_logits(logits[:, -1], image) for logits in tiles)
        optimiser.zero_grad()
        (loss + mse_loss(output.track, track)).backward()
        optimiser.step()
    assert all(weights.grad.abs().max() > 0 for weights in module.parameters())
    module.eval()

    to_model(module, trained_on=training).save(tmp_path / "tuned.safetensors")
    tuned = Model(tmp_path / "tuned.safetensors")
    assert tuned.card["origin"]["parent"] == paper.id != tuned.id
    # The engine's integers flip some spikes, so one target's IoU differs by more than the mean of many.
    others = np.stack([np.roll(samples[30 + index % 30].image, 1, axis=1) for index in range(1000)])
    check = goldeye.make_dataset(out=tmp_path / "check.gset", model=paper, targets=others, frames=6)
    in_pytorch = []
    on_engine = []
    for counts, truth, _ in DataLoader(check, batch_size=4):
        with torch.no_grad():
            in_pytorch.extend(iou(module(counts).image[:, -1].numpy(), truth.numpy()))
        on_engine.extend(iou(tuned.run_counts(counts).images, truth.numpy()))
    gaps = np.subtract(on_engine, in_pytorch)
    print(f"IoU {np.mean(in_pytorch):.4f}; the engine gains {gaps.mean():.4f}, spread {gaps.std():.4f}")
    assert np.mean(in_pytorch) > 0.3 and abs(gaps.mean()) < 0.005
    assert "Left out 30 samples" in repr(tuned.score(samples))


def test_what_the_engine_cannot_run_is_refused_by_name(paper: Model, builtin: Model) -> None:
    with pytest.raises(GoldeyeError, match="`pursuit` has a classical front end"):
        to_module(builtin)
    module = to_module(paper)
    with pytest.raises(ValueError, match="samples, steps, 2"):
        module(torch.zeros(3, *paper.bin_shape))
    module.coarse.down1a.neurons.tau = 3.0
    with pytest.raises(GoldeyeError, match=r"coarse\.down1a\.neurons"):
        to_model(module)
    module = to_module(paper)
    module.tracker.out.synapses[0].bias.data[0] = torch.nan
    with pytest.raises(GoldeyeError, match=r"tracker\.out\.bias is not finite"):
        to_model(module)
