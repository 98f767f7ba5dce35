"""The library's description of a model's layers, with their weights laid out as PyTorch and NIR have them."""

import json
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Source:
    """One input of a layer: an earlier `layer`, or with None the module's input. Its `shape` is
    (channels, height, width), after pooling and before doubling."""

    layer: int | None
    via: Literal["same", "pooled", "doubled"]
    shape: tuple[int, int, int]


@dataclass(frozen=True)
class Layer:
    """weights > norm > bias > synapse filter > residual > activation. A dense layer has a flat shape."""

    name: str
    shape: tuple[int, ...]
    convolves: bool
    sources: list[Source]
    normalised: bool
    filtered: bool
    residual: int | None
    activation: Literal["Lif", "IntegrateAndFire", "Relu", "Readout"]

    def channels_first(self, source: Source, stored: Floats) -> Floats:
        """A source's weights as (out, in, ky, kx), or (out, in) with the input flattened channel first."""
        if self.convolves:
            return stored.transpose(3, 0, 1, 2).copy()
        channels, height, width = source.shape
        return (
            stored.reshape(height, width, channels, -1)
            .transpose(3, 2, 0, 1)
            .reshape(self.shape[0], -1)
            .copy()
        )

    def as_stored(self, source: Source, weights: Floats) -> Floats:
        """The way back."""
        if self.convolves:
            return weights.transpose(1, 2, 3, 0)
        return weights.reshape(-1, *source.shape).transpose(2, 3, 1, 0)


@dataclass(frozen=True)
class Module:
    """The readouts after `output` serve only training. `decay` is what their membranes keep in a step."""

    name: str
    layers: list[Layer]
    output: int
    decay: float

    @property
    def running(self) -> list[Layer]:
        return self.layers[: self.output + 1]

    @property
    def input_shape(self) -> tuple[int, ...]:
        first = self.layers[0]
        return first.sources[0].shape if first.convolves else (math.prod(first.sources[0].shape),)


class Network:
    def __init__(self, model: _native.Model) -> None:
        described = json.loads(model.network())
        self.beta: float = described["beta"]
        self.threshold: float = described["threshold"]
        self.alpha: float = described["alpha"]
        self.norm_epsilon: float = described["norm_epsilon"]
        self.position_unit: float = described["position_unit"]
        self.modules = [
            Module(**{**one, "layers": [*map(_layer, one["layers"])]}) for one in described["modules"]
        ]
        self.tensors = model.tensors()

    def weights(self, layer: Layer) -> list[Floats]:
        return [
            layer.channels_first(source, self.tensors[f"{layer.name}.weight{index}"])
            for index, source in enumerate(layer.sources)
        ]


def _layer(fields: dict[str, Any]) -> Layer:
    sources = [Source(one["layer"], one["via"], tuple(one["shape"])) for one in fields["sources"]]
    shape = tuple(fields["shape"] if fields["convolves"] else fields["shape"][:1])
    return Layer(**{**fields, "sources": sources, "shape": shape})
