"""The network `paper` in SpikingJelly, ONNX Runtime and OpenVINO, with the weights of a goldeye model."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
import torch
from numpy.typing import NDArray
from openvino.passes import MakeStateful, Manager
from spikingjelly.activation_based import functional
from torch import Tensor, nn

from goldeye import Model
from goldeye.spikingjelly import Block, Stack, to_module

Floats = NDArray[np.float32]
# From one bin, (1, 2, height, width), to the logits of the tile. It keeps its state.
Step = Callable[[Floats], Any]


class OneStep(nn.Module):  # type: ignore[misc, unused-ignore]
    """A step of the package's SpikingJelly module, without the readouts that only training needs.

    It takes a bin and the state, and gives the logits, the position and the next state. With `exported` the
    neurons are plain operations, whose membranes are part of that state; otherwise they are SpikingJelly's.
    """

    def __init__(self, model: Model, exported: bool) -> None:
        super().__init__()
        self.network = to_module(model).requires_grad_(False)
        self.input_scale = model.card["input_scale"]
        self.exported = exported
        functional.set_step_mode(self.network, "s")
        self.eval()

    def forward(self, counts: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        self.before: Iterator[Tensor | float] = iter(state) if state else itertools.repeat(0.0)
        self.after: list[Tensor] = []
        scaled = counts * self.input_scale
        assert self.network.tracker is not None
        position = self.stack(self.network.tracker, scaled)
        coarse = self.stack(self.network.coarse, scaled)
        refined = coarse + self.stack(self.network.refine, torch.sigmoid(coarse))
        return self.network.views[0](refined[None]), position, *self.after

    def leaky_sum(self, decay: float, current: Tensor) -> Tensor:
        self.after.append(decay * next(self.before) + current)
        return self.after[-1]

    def stack(self, stack: Stack, values: Tensor) -> Tensor:
        outputs: list[Tensor] = []
        for block in itertools.islice(stack.values(), len(stack.described.running)):
            outputs.append(self.block(block, values, outputs))
        decay, current = stack.described.decay, outputs[-1]
        return self.leaky_sum(decay, current) / self.leaky_sum(decay, torch.ones(1)) if decay else current

    def block(self, block: Block, first: Tensor, earlier: list[Tensor]) -> Tensor:
        layer = block.described
        currents = []
        for source, synapses in zip(layer.sources, block.synapses, strict=True):
            values = first if source.layer is None else earlier[source.layer]
            if source.via == "pooled":
                values = nn.functional.max_pool2d(values, 2)
            elif source.via == "doubled":
                values = nn.functional.interpolate(values, scale_factor=2.0)
            currents.append(synapses(values if layer.convolves else values.flatten(1)))
        current = block.norm(sum(currents[1:], currents[0]))
        if layer.filtered:
            current = self.leaky_sum(block.filter.decay, current)
        if layer.residual is not None:
            current = current + earlier[layer.residual]
        if not (self.exported and layer.activation == "Lif"):
            return block.neurons(current)
        charge = (1 - 1 / block.neurons.tau) * next(self.before) + current
        fires = charge >= block.neurons.v_threshold
        self.after.append(torch.where(fires, 0.0, charge))
        return fires.float()


def in_spikingjelly(model: Model, threads: int) -> Step:
    network = OneStep(model, exported=False).to(memory_format=torch.channels_last)
    state: list[Tensor] = []

    def step(counts: Floats) -> Tensor:
        torch.set_num_threads(threads)
        with torch.inference_mode():
            logits, _, *state[:] = network(torch.from_numpy(counts), *state)
        return logits

    return step


def export(model: Model, path: Path) -> None:
    """As ONNX, in which the input `before.N` is the output `after.N` of the step before."""
    network = OneStep(model, exported=True)
    counts = torch.zeros(1, *model.bin_shape)
    _, _, *state = network(counts)
    before, after = ([f"{when}.{index}" for index in range(len(state))] for when in ("before", "after"))
    torch.onnx.export(
        network,
        (counts, *state),
        path,
        input_names=["counts", *before],
        output_names=["logits", "position", *after],
        dynamo=False,
    )


def in_onnx_runtime(path: Path, threads: int) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    names = [one.name for one in session.get_inputs()]
    state = [np.zeros(one.shape, np.float32) for one in session.get_inputs()[1:]]

    def step(counts: Floats) -> Floats:
        logits, _, *state[:] = session.run(None, dict(zip(names, [counts, *state], strict=True)))
        return np.asarray(logits)

    return step


def in_openvino(path: Path, threads: int, in_float32: bool = False) -> Step:
    """The state stays inside the runtime, which is twice as fast as passing it in and out.

    By default it computes in 16-bit floats where the processor has them, which flips spikes.
    """
    network = openvino.Core().read_model(path)
    passes = Manager()
    passes.register_pass(MakeStateful({f"before.{n}": f"after.{n}" for n in range(len(network.inputs) - 1)}))
    passes.run_passes(network)
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if in_float32 else {}
    compiled = openvino.compile_model(network, "CPU", {"INFERENCE_NUM_THREADS": threads, **precision})
    request = compiled.create_infer_request()
    return lambda counts: request.infer([counts], share_inputs=True)["logits"]


def expected_logits(model: Model, bins: Floats) -> Floats:
    """After those bins, by the package's own module, which its tests hold to goldeye."""
    with torch.inference_mode():
        return np.asarray(to_module(model)(torch.from_numpy(bins).transpose(0, 1)).logits[0, -1])


def training_step(model: Model, counts: Floats, threads: int) -> Callable[[], None]:
    """Forward, backward and AdamW for a batch, with a mean square at each of the paper's five places."""
    torch.set_num_threads(threads)
    network = to_module(model).train().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)

    def step() -> None:
        output = network(torch.from_numpy(counts))
        tiles = [output.logits, *output.earlier_logits]
        optimiser.zero_grad()
        sum((tile[:, -1].square().mean() for tile in tiles), output.track.square().mean()).backward()
        optimiser.step()

    return step
