"""Speckle in NumPy: its propagation, its size, and its inversion by ridge regression."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class AngularSpectrum:
    """Mirrors, free space, screen and iris, free space, camera: four FFTs a frame, in single precision."""

    def __init__(self, about: dict[str, Any], screen: Array, side: int) -> None:
        setup, pitch = about["setup"], about["screen_pitch_um"]
        wavelength = setup["wavelength_nm"] * 1e-3
        x = centres(side, pitch)
        frequency = np.fft.fftfreq(side, pitch)
        squared = frequency[:, None] ** 2 + frequency**2
        self.legs = []
        for distance in (setup["object_cm"] * 1e4, setup["camera_cm"] * 1e4):
            transfer = np.exp(2j * np.pi * distance * (np.sqrt(wavelength**-2 - squared) - 1 / wavelength))
            # Steeper light would leave the grid and come back in on its other side.
            stays = np.abs(frequency) * wavelength * distance < side * pitch / 2
            self.legs.append((transfer * np.outer(stays, stays)).astype(np.complex64))
        iris = np.hypot(x[:, None], x) <= setup["iris_mm"] * 500
        phase = np.pad(screen, (side - len(screen)) // 2)
        self.diffuser = (np.exp(1j * phase) * iris).astype(np.complex64)

        mirrors, mirror = setup["mirrors"], setup["mirror_um"]
        distance = np.abs(x[:, None] - centres(mirrors, mirror))
        cover = np.clip((pitch + mirror) / 2 - distance, 0, min(pitch, mirror)) / pitch
        shows = np.eye(28)[(2 * np.arange(mirrors) + 1) * 28 // (2 * mirrors)]
        self.onto_grid = (cover @ shows).astype(np.float32)
        pixels = centres(setup["window"], setup["pixel_um"])
        interpolate = np.clip(1 - np.abs(pixels[:, None] - x) / pitch, 0, 1)
        self.onto_frame = interpolate.reshape(setup["size"], -1, side).mean(axis=1).astype(np.float32)

    def frame(self, target: Array) -> Array:
        field = self.onto_grid @ (target > 0).astype(np.float32) @ self.onto_grid.T
        field = np.fft.ifft2(np.fft.fft2(field) * self.legs[0]) * self.diffuser
        field = np.fft.ifft2(np.fft.fft2(field) * self.legs[1])
        return np.asarray(self.onto_frame @ np.abs(field) ** 2 @ self.onto_frame.T)


def centres(count: int, pitch: float) -> Array:
    return (np.arange(count) + 0.5 - count / 2) * pitch


def full_width(cut: Array) -> float:
    """Twice the lag at which an autocovariance falls to half, by linear interpolation."""
    below = int(np.argmax(cut < cut[0] / 2))
    return float(2 * (below - (cut[0] / 2 - cut[below]) / (cut[below - 1] - cut[below])))


def speckle_size(frame: Array) -> float:
    autocovariance = np.fft.ifft2(np.abs(np.fft.fft2(frame - frame.mean())) ** 2).real
    return (full_width(autocovariance[0]) + full_width(autocovariance[:, 0])) / 2


def ridge_images(frames: Array, objects: Array, tested: Array) -> Iterator[Array]:
    """The images of the `tested` frames, for each of three sizes of the frames and thirteen ridges."""
    for side in (32, 64, 128):
        known, new = (standardised(stack, side) for stack in (frames, tested))
        mean_frame, mean_object = known.mean(axis=0), objects.mean(axis=0)
        left, strengths, right = np.linalg.svd(known - mean_frame, full_matrices=False)
        seen, shown = (new - mean_frame) @ right.T, np.tensordot(left.T, objects - mean_object, 1)
        for ridge in np.mean(strengths**2) * np.logspace(-5, 1, 13):
            yield np.clip(
                mean_object + np.tensordot(seen * strengths / (strengths**2 + ridge), shown, 1), 0, 1
            )


def standardised(frames: Array, side: int) -> Array:
    """Each frame averaged down to that side, as a row of mean 0 and variance 1."""
    pool = frames.shape[1] // side
    rows = frames.reshape(-1, side, pool, side, pool).mean(axis=(2, 4)).reshape(len(frames), -1)
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True))
