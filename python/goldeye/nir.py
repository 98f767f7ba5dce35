"""A model's spiking layers in the Neuromorphic Intermediate Representation."""

import math
from collections.abc import Iterator
from itertools import pairwise

import nir
import numpy as np

from ._native import GoldeyeError
from .model import Model
from .network import Floats, Layer, Module, Network, Source

__all__ = ["parts", "to_nir"]

UNKNOWN_NEURONS = {
    "IntegrateAndFire": "its neurons reset by subtraction and have bounded membranes",
    "Relu": "it has ReLU in place of spiking neurons",
}


def parts(model: Model) -> list[str]:
    """The tracker, and then the decoder or each block of the U-Nets, as far as NIR can express them."""
    found = _parts(Network(model._native))
    return [name for name, (_, layers) in found.items() if not any(map(_obstacle, layers))]


def to_nir(model: Model, part: str = "tracker", *, dt: float) -> nir.NIRGraph:
    """One part as a chain of NIR nodes, with the norms folded into the weights. `nir.write` saves it.

    NIR has time constants and no steps. `dt` is the step, in seconds, with which the graph will be run:
    snnTorch always takes 1e-4, and Norse 1e-3 unless told otherwise. One step then takes one bin.
    """
    if not 0 < dt < math.inf:
        raise ValueError(f"`dt` must be above 0, not {dt}")
    network = Network(model._native)
    found = _parts(network)
    if part not in found:
        blocks = [name for name in found if name.startswith(f"{part}.")]
        if not blocks:
            raise GoldeyeError(f"the model has no part {part!r}; its parts are {', '.join(found)}")
        doubling = next(found[name][1][0] for name in blocks if _doubles(found[name][1][0]))
        raise GoldeyeError(
            f"NIR cannot express {part} whole: it has no upsampling, which {doubling.name} needs. "
            f"Export its blocks, and join them on the host: {', '.join(blocks)}"
        )
    module, layers = found[part]
    nodes: dict[str, nir.NIRNode] = {}
    for layer in layers:
        if obstacle := _obstacle(layer):
            raise GoldeyeError(f"NIR cannot express {layer.name}: {obstacle}")
        for role, node in _nodes(network, module, layer, dt):
            nodes[f"{layer.name.partition('.')[2]}_{role}"] = node
    first = next(iter(nodes.values()))
    nodes = {
        "input": nir.Input(first.input_type["input"]),
        **nodes,
        "output": nir.Output(np.array(layers[-1].shape)),
    }
    return nir.NIRGraph(nodes, list(pairwise(nodes)), metadata={"model": model.id, "part": part, "dt": dt})


def _parts(network: Network) -> dict[str, tuple[Module, list[Layer]]]:
    """A module is cut only if it doubles its pixels: into blocks of two layers, and the readout."""
    found: dict[str, tuple[Module, list[Layer]]] = {}
    for module in network.modules:
        is_cut = any(map(_doubles, module.running))
        for layer in module.running:
            name = layer.name.rstrip("ab") if is_cut else module.name
            found.setdefault(name, (module, []))[1].append(layer)
    return found


def _doubles(layer: Layer) -> bool:
    return any(source.via == "doubled" for source in layer.sources)


def _obstacle(layer: Layer) -> str | None:
    if _doubles(layer) and any(side % 2 for side in layer.shape[1:]):
        return "it crops its currents to an odd grid; use a grid whose sides are multiples of 8"
    return UNKNOWN_NEURONS.get(layer.activation)


def _nodes(network: Network, module: Module, layer: Layer, dt: float) -> Iterator[tuple[str, nir.NIRNode]]:
    source = layer.sources[0]
    if source.via == "pooled" and source.layer is not None:
        # The largest of four spikes is whether their sum is 1 or more. Such neurons never hold a charge.
        yield "sum", _summing(source, module.layers[source.layer].shape)
        yield "max", _lif(source.shape, network.beta, 0.5, dt)
    weights, bias = _folded(network, layer)
    if layer.convolves:
        if layer.residual is not None:
            # The residual is the layer's own input, so it is one more synapse from each neuron to its like.
            weights[:, :, 1, 1] += np.eye(len(weights), dtype=np.float32)
        yield "synapses", nir.Conv2d(layer.shape[1:], weights, 1, 1, 1, 1, bias)
    else:
        if source.via == "pooled":
            yield "flat", nir.Flatten({"input": np.array(source.shape)}, start_dim=-3)
        yield "synapses", nir.Affine(weights, bias)
    if layer.activation == "Lif":
        yield (
            "neurons",
            (_filtered_lif if layer.filtered else _lif)(layer.shape, network.beta, network.threshold, dt),
        )


def _folded(network: Network, layer: Layer) -> tuple[Floats, Floats]:
    weights = np.concatenate(network.weights(layer), axis=1)
    bias = network.tensors[f"{layer.name}.bias"]
    if not layer.normalised:
        return weights, bias
    gain, mean, variance = (network.tensors[f"{layer.name}.{part}"] for part in ("gain", "mean", "variance"))
    gain = gain / np.sqrt(variance + np.float32(network.norm_epsilon))
    return (weights.T * gain).T.copy(), bias - gain * mean


def _summing(source: Source, before: tuple[int, ...]) -> nir.Conv2d:
    """Sums 2 x 2 pixels. As a convolution every framework takes it, and an odd last row or column is kept."""
    channels = source.shape[0]
    padding = int(any(side % 2 for side in before[1:]))
    weights = np.zeros((channels, channels, 2 + padding, 2 + padding), np.float32)
    weights[range(channels), range(channels), padding:, padding:] = 1
    return nir.Conv2d(before[1:], weights, 2, padding, 1, 1, np.zeros(channels, np.float32))


def _lif(shape: tuple[int, ...], beta: float, threshold: float, dt: float) -> nir.LIF:
    """A step of `tau v' = -v + r I` is `v = beta v + (1 - beta) r I`.

    Norse takes only r = 1, so the threshold is scaled instead.
    """
    values = {"tau": dt / (1 - beta), "r": 1, "v_leak": 0, "v_threshold": (1 - beta) * threshold}
    return nir.LIF(**{name: np.full(shape, value, np.float32) for name, value in values.items()})


def _filtered_lif(shape: tuple[int, ...], beta: float, threshold: float, dt: float) -> nir.CubaLIF:
    gain = 1 / (1 - beta)
    values = {
        "tau_syn": gain * dt,
        "tau_mem": gain * dt,
        "r": gain,
        "w_in": gain,
        "v_leak": 0,
        "v_threshold": threshold,
    }
    return nir.CubaLIF(**{name: np.full(shape, value, np.float32) for name, value in values.items()})
