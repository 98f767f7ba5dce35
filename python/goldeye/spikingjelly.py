"""A `paper` model as a SpikingJelly module, and back."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from spikingjelly.activation_based import functional, layer, neuron, surrogate
from torch import Tensor, nn
from torch.utils.data import Subset

from ._calls import Progress, Watcher, keywords
from ._native import GoldeyeError
from .dataset import Dataset, Sample
from .model import Model
from .network import Floats, Layer, Module, Network

__all__ = ["Output", "PaperNetwork", "to_model", "to_module"]

# What a module does with its weights. The weights file has no room for other values.
FIXED = ("tau", "v_threshold", "v_reset", "decay_input", "eps", "stride", "padding", "dilation", "decay")


class Output(NamedTuple):
    """For each sample and step: x and y from 0 to 1 across the region, and the logits of the tile.

    `earlier_logits` are those of the coarse image and of its three deeper readouts, for the paper's loss.
    """

    track: Tensor
    logits: Tensor
    earlier_logits: list[Tensor]

    @property
    def image(self) -> Tensor:
        return torch.sigmoid(self.logits)


class Filter(nn.Module):
    """`output = decay * previous output + input`, along the first axis.

    SpikingJelly's SynapseFilter takes spikes alone, and this takes currents.
    """

    def __init__(self, decay: float) -> None:
        super().__init__()
        self.decay = decay

    def forward(self, current_seq: Tensor) -> Tensor:
        outputs = [current_seq[0]]
        for current in current_seq[1:]:
            outputs.append(self.decay * outputs[-1] + current)
        return torch.stack(outputs)


class Block(nn.Module):
    """One layer: synapses, norm, synapse filter, residual and neurons. Time is the first axis."""

    def __init__(self, network: Network, described: Layer) -> None:
        super().__init__()
        self.described = described
        width = described.shape[0]
        self.synapses = nn.ModuleList()
        for source in described.sources:
            has_bias = not described.normalised and len(self.synapses) == 0
            self.synapses.append(
                layer.Conv2d(source.shape[0], width, 3, padding=1, bias=has_bias, step_mode="m")
                if described.convolves
                else layer.Linear(math.prod(source.shape), width, bias=has_bias, step_mode="m")
            )
        self.norm: nn.Module = nn.Identity()
        if described.normalised:
            self.norm = layer.BatchNorm2d(width, eps=network.norm_epsilon, step_mode="m")
        self.filter = Filter(network.beta) if described.filtered else nn.Identity()
        self.neurons: nn.Module = nn.ReLU() if described.activation == "Relu" else nn.Identity()
        if described.activation == "Lif":
            self.neurons = neuron.LIFNode(
                tau=1 / (1 - network.beta),
                decay_input=False,
                v_threshold=network.threshold,
                surrogate_function=surrogate.ATan(alpha=network.alpha),
                step_mode="m",
            )
        with torch.no_grad():
            for synapses, weights in zip(self.synapses, network.weights(described), strict=True):
                synapses.weight.copy_(torch.from_numpy(weights))
            for name, vector in self._vectors():
                vector.copy_(torch.from_numpy(network.tensors[name]))

    def _vectors(self) -> Iterator[tuple[str, Tensor]]:
        name = self.described.name
        if self.described.normalised:
            yield f"{name}.gain", self.norm.weight
            yield f"{name}.mean", self.norm.running_mean
            yield f"{name}.variance", self.norm.running_var
        yield f"{name}.bias", (self.norm if self.described.normalised else self.synapses[0]).bias

    def tensors(self) -> Iterator[tuple[str, Floats]]:
        """Under the names, and in the order, of the weights file."""
        described = self.described
        for index, (source, synapses) in enumerate(zip(described.sources, self.synapses, strict=True)):
            yield (
                f"{described.name}.weight{index}",
                described.as_stored(source, _array(synapses.weight)).ravel(),
            )
        yield from ((name, _array(vector)) for name, vector in self._vectors())

    def forward(self, input_seq: Tensor, earlier: list[Tensor]) -> Tensor:
        described = self.described
        currents = []
        for source, synapses in zip(described.sources, self.synapses, strict=True):
            values = input_seq if source.layer is None else earlier[source.layer]
            if source.via == "pooled":
                pooled = nn.functional.max_pool2d(values.flatten(0, 1), 2, ceil_mode=True)
                values = pooled.unflatten(0, values.shape[:2])
            elif source.via == "doubled":
                values = values.repeat_interleave(2, -1).repeat_interleave(2, -2)
            if described.convolves:
                currents.append(synapses(values)[..., : described.shape[1], : described.shape[2]])
            else:
                currents.append(synapses(values.flatten(2)))
        current = self.filter(self.norm(sum(currents[1:], currents[0])))
        return self.neurons(current if described.residual is None else current + earlier[described.residual])


class Stack(nn.ModuleDict):
    """The layers of one module. It gives the membrane of each readout, the module's result first."""

    def __init__(self, network: Network, described: Module) -> None:
        super().__init__({one.name.partition(".")[2]: Block(network, one) for one in described.layers})
        self.described = described

    def forward(self, input_seq: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        for block in self.values():
            outputs.append(block(input_seq, outputs))
        # A membrane is divided by what a steady current of 1 would have built up.
        membrane = Filter(self.described.decay)
        readouts = outputs[self.described.output :]
        return [membrane(current) / membrane(torch.ones_like(current)) for current in readouts]


class TileView(nn.Module):
    """The linear map from a readout to the target's tile, which acts on rows and columns apart."""

    def __init__(self, model: Model, module: int, readout: int, shape: tuple[int, ...]) -> None:
        super().__init__()

        def view(image: NDArray[np.float64]) -> Floats:
            tile = model._native.tile_view(module, readout, image.ravel().tolist())
            return tile.reshape(math.isqrt(len(tile)), -1)

        # Its weights sum to 1 along each axis, so one lit row gives what that row adds to each of the tile's.
        _, height, width = shape
        rows = [view(np.outer(lit, np.ones(width)))[:, 0] for lit in np.eye(height)]
        columns = [view(np.outer(np.ones(height), lit))[0] for lit in np.eye(width)]
        self.register_buffer("vertical", torch.from_numpy(np.stack(rows, axis=1)), persistent=False)
        self.register_buffer("horizontal", torch.from_numpy(np.stack(columns)), persistent=False)

    def forward(self, logits_seq: Tensor) -> Tensor:
        return (self.vertical @ logits_seq[:, :, 0] @ self.horizontal).transpose(0, 1)


class PaperNetwork(nn.Module):
    """Takes whole segments of counts, (samples, steps, 2, height, width), as a DataLoader gives them.

    Each call starts from rest, so there is no need for `reset_net`.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        if not model.preset.startswith("paper"):
            raise GoldeyeError(
                f"`{model.preset}` has a classical front end, which SpikingJelly cannot express; "
                "use a model of the preset `paper` or `paper-small`"
            )
        network = Network(model._native)
        stacks = {module.name: Stack(network, module) for module in network.modules}
        self.model = model
        self.position_unit = network.position_unit
        self.tracker = stacks.get("tracker")
        self.coarse = stacks["coarse"]
        self.refine = stacks["refine"]
        coarse = self.coarse.described
        self.views = nn.ModuleList(
            TileView(model, list(stacks).index(coarse.name), index, coarse.layers[index].shape)
            for index in range(coarse.output, len(coarse.layers))
        )

    def forward(self, counts: Tensor) -> Output:
        if counts.ndim != 5 or counts.shape[2:] != self.model.bin_shape:
            wanted = ", ".join(map(str, self.model.bin_shape))
            raise ValueError(
                f"the model takes counts of the shape (samples, steps, {wanted}), not {(*counts.shape,)}"
            )
        functional.reset_net(self)
        like = next(self.parameters())
        input_seq = counts.transpose(0, 1).to(like) * self.model.card["input_scale"]
        centre = (
            like.new_zeros(*input_seq.shape[:2], 2) if self.tracker is None else self.tracker(input_seq)[0]
        )
        coarse = self.coarse(input_seq)
        refined = coarse[0] + self.refine(torch.sigmoid(coarse[0]))[0]
        functional.reset_net(self)
        track = 0.5 + self.position_unit * centre.transpose(0, 1)
        return Output(
            track=track if self.training else track.clamp(0, 1),
            logits=self.views[0](refined),
            earlier_logits=[view(logits) for view, logits in zip(self.views, coarse, strict=True)],
        )


def to_module(model: Model) -> PaperNetwork:
    """The model's layers with its weights, in evaluation mode: call `train()` on it before training."""
    module = PaperNetwork(model)
    module.eval()
    return module


def to_model(
    module: PaperNetwork, trained_on: "Dataset | Subset[Sample] | None" = None, *, progress: Progress = True
) -> Model:
    """The module's weights as a model for goldeye's engine.

    Name the samples that it was `trained_on`, so that scoring leaves their targets out, and presence and
    drift are judged by them. Otherwise presence is judged by the amount of light, and drift not at all.
    """
    if not isinstance(module, PaperNetwork):
        raise TypeError(f"only a module from `to_module` can become a model, not {type(module).__name__}")
    _check_unchanged(module)
    blocks = (block for block in module.modules() if isinstance(block, Block))
    tensors = {name: values for block in blocks for name, values in block.tensors()}
    native = module.model._native
    with Watcher(progress) as watcher:
        if trained_on is None:
            return Model._of(native.with_tensors(tensors, None, watcher))
        dataset, indices = _samples(trained_on)
        with keywords({}, dataset) as given:
            return Model._of(native.with_tensors(tensors, (given, indices), watcher))


def _check_unchanged(module: PaperNetwork) -> None:
    def outline(network: nn.Module) -> dict[str, dict[str, object]]:
        return {
            name: {
                "type": type(part).__name__,
                **{key: getattr(part, key) for key in FIXED if hasattr(part, key)},
                **{key: tuple(tensor.shape) for key, tensor in part.named_parameters(recurse=False)},
            }
            for name, part in network.named_modules()
            if name and not name.endswith(".surrogate_function")
        }

    found = outline(module)
    fresh = outline(PaperNetwork(module.model))
    for name in {**fresh, **found}:
        if found.get(name) != fresh.get(name):
            raise GoldeyeError(f"the engine cannot run {name} as {found.get(name)}; it has {fresh.get(name)}")


def _samples(data: object) -> tuple[Dataset, list[int]]:
    if isinstance(data, Dataset):
        return data, list(range(len(data)))
    if isinstance(data, Subset):
        dataset, indices = _samples(data.dataset)
        return dataset, [indices[index] for index in data.indices]
    raise TypeError(f"`trained_on` is a goldeye.Dataset or a Subset of one, not {type(data).__name__}")


def _array(tensor: Tensor) -> Floats:
    return np.asarray(tensor.detach().float().cpu())
