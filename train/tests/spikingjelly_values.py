"""Writes spikingjelly_values.safetensors: a small `paper` network's values and gradients in SpikingJelly.

The network is built the usual way, with concatenated skips, and its tensors are saved in goldeye's layout.
Needs torch, spikingjelly and safetensors. Run it from this folder.
"""

import torch
from safetensors.torch import save_file
from spikingjelly.activation_based import layer, neuron, surrogate
from torch import Tensor, nn
from torch.nn import functional

STEPS, SAMPLES, GRID = 3, 2, 16
TRACKER, COARSE, REFINE = (3, 4, 4, 5, 12, 6), (3, 4, 5, 6), (2, 3, 3, 4)

values: dict[str, Tensor] = {}
learnt: dict[str, Tensor] = {}
terms: list[Tensor] = []


def parameter(name: str, value: Tensor) -> Tensor:
    values[name] = learnt[name] = value.requires_grad_()
    return value


def ours(x: Tensor) -> Tensor:
    """[step, sample, channel, y, x] to [sample, step, y, x, channel]."""
    return x.permute(1, 0, 3, 4, 2)


def framewise(module: nn.Module, x: Tensor) -> Tensor:
    result: Tensor = module(x.flatten(0, 1)).unflatten(0, (STEPS, SAMPLES))
    return result


def lif(x: Tensor) -> Tensor:
    node = neuron.LIFNode(tau=2.0, decay_input=False, surrogate_function=surrogate.ATan(), step_mode="m")
    spikes: Tensor = node(x)
    assert 0 < spikes.mean() < 1
    return spikes


def convolve(name: str, inputs: list[Tensor], channels: int) -> Tensor:
    parts = [
        parameter(f"{name}.weight{i}", torch.randn(x.shape[2], 3, 3, channels) / 3)
        for i, x in enumerate(inputs)
    ]
    z = functional.conv2d(torch.cat(inputs, 2).flatten(0, 1), torch.cat(parts).permute(3, 0, 1, 2), padding=1)
    return z.unflatten(0, (STEPS, SAMPLES))


def bias(name: str, channels: int) -> Tensor:
    return parameter(f"{name}.bias", 0.3 * torch.rand(channels))


def normalised(name: str, inputs: list[Tensor], channels: int) -> Tensor:
    z, gain = convolve(name, inputs, channels), parameter(f"{name}.gain", 0.7 + torch.rand(channels))
    values[f"{name}.mean"], values[f"{name}.variance"] = torch.zeros(channels), torch.ones(channels)
    y = functional.batch_norm(z.flatten(0, 1), None, None, gain, bias(name, channels), training=True)
    return y.unflatten(0, (STEPS, SAMPLES))


def dense(name: str, x: Tensor, channels: int) -> Tensor:
    flat = x.permute(0, 1, 3, 4, 2).flatten(2)
    weight = parameter(f"{name}.weight0", 0.6 * torch.randn(flat.shape[2], channels))
    return (flat @ weight + bias(name, channels))[..., None, None]


def readout(name: str, current: Tensor) -> None:
    slope = torch.randn(current.shape)
    values[f"{name}.value"], values[f"{name}.slope"] = ours(current), ours(slope)
    terms.append((current * slope).sum())


def module_input(name: str, channels: int) -> Tensor:
    x = parameter(f"{name}.input", torch.rand(SAMPLES, STEPS, GRID, GRID, channels))
    return x.permute(1, 0, 4, 2, 3)


def double(name: str, inputs: list[Tensor], channels: int, *, residual: bool) -> Tensor:
    current = normalised(f"{name}a", inputs, channels)
    # SpikingJelly's filter holds its state while a binary input is 1.
    # This one is linear: a membrane that never fires.
    smooth = neuron.LIFNode(tau=2.0, decay_input=False, v_threshold=1e9, detach_reset=True, step_mode="m")
    smooth.store_v_seq = True
    smooth(current)
    first = lif(smooth.v_seq)
    second = normalised(f"{name}b", [first], channels)
    return lif(second + first if residual else second)


def tracker() -> None:
    x = module_input("tracker", 2)
    for index, width in enumerate(TRACKER[:4]):
        x = layer.MaxPool2d(2, step_mode="m")(lif(normalised(f"tracker.conv{index}", [x], width)))
    for index, width in enumerate(TRACKER[4:]):
        x = lif(dense(f"tracker.dense{index}", x, width))
    readout("tracker.out", dense("tracker.out", x, 2))


def u_net(name: str, channels: int, widths: tuple[int, ...], *, sides: bool) -> None:
    def project(part: str, x: Tensor) -> None:
        readout(f"{name}.{part}", convolve(f"{name}.{part}", [x], 1) + bias(f"{name}.{part}", 1))

    x, skips = module_input(name, channels), []
    for level, width in enumerate(widths):
        x = double(
            f"{name}.down{level}", [framewise(nn.MaxPool2d(2), x) if level else x], width, residual=True
        )
        skips.append(x)
    for level in (2, 1, 0):
        if sides:
            project(f"side{level + 1}", x)
        inputs = [framewise(nn.Upsample(scale_factor=2), x), skips[level]]
        x = double(f"{name}.up{level}", inputs, widths[level], residual=False)
    project("out", x)


def main() -> None:
    torch.manual_seed(1)
    tracker()
    u_net("coarse", 2, COARSE, sides=True)
    u_net("refine", 1, REFINE, sides=False)
    gradients = torch.autograd.grad(torch.stack(terms).sum(), list(learnt.values()))
    values.update({f"{name}.gradient": gradient for name, gradient in zip(learnt, gradients, strict=True)})
    save_file(
        {name: value.detach().contiguous() for name, value in values.items()},
        "spikingjelly_values.safetensors",
    )


if __name__ == "__main__":
    main()
