"""Writes the HDF5 files beside it, in Metavision's layout. Needs h5py."""

import struct
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import h5py
import numpy as np

Event = tuple[int, int, int, int]

CD = np.dtype([("x", "<u2"), ("y", "<u2"), ("p", "<i2"), ("t", "<i8")], align=True)
TRIGGER = np.dtype([("p", "<i2"), ("t", "<i8"), ("id", "<i2")], align=True)
EVENTS = [(i * 2 % 640, i // 40, i // 150 % 2, 1000 + i // 20 * 3 + i // 300 * 70_000) for i in range(700)]
TRIGGERS = [(1, 1000, 0), (0, 200_000, 6)]
CHUNK_ROWS = 250
# Three events that Prophesee's own codec reads as (10, 20, 1, 100), (11, 20, 1, 100), (300, 400, 0, 250).
THREE_EVENTS = bytes.fromhex("0E000000 6400000000000000 02F6F901 17154001 58024001 00000019")


def runs(values: Sequence[int]) -> list[tuple[int, int]]:
    return [(value, len(list(group))) for value, group in groupby(values)]


def run(code: str, value: int, length: int, bits: int) -> bytes:
    full = (1 << bits) - 1
    tail = struct.pack("<H", length) if length >= full else b""
    return struct.pack(code, value << bits | min(length, full)) + tail


def packed(code: str, values: list[int]) -> bytes:
    quarter, out = 2 * struct.calcsize(code), b""
    for start in range(0, len(values), 4):
        a, b, c, d = (values[start : start + 4] + [0] * 3)[:4]
        out += struct.pack(code, a << quarter | b % (1 << quarter))
        out += struct.pack(code, b >> quarter << 2 * quarter | c % (1 << 2 * quarter))
        out += struct.pack(code, c >> 2 * quarter << 3 * quarter | d)
    return out


def masked(xs: list[int]) -> bytes:
    out = b""
    while xs:
        x, mask = xs.pop(0), 0
        for step in range(1, 6):
            if xs and xs[0] == x + step:
                mask |= 1 << 5 - step
                xs.pop(0)
        out += struct.pack("<H", x << 5 | mask)
    return out


def ecf(events: Sequence[Event], style: int) -> bytes:
    xs, ys, ps, ts = zip(*events, strict=True)
    out, now = struct.pack("<IQ", len(events) << 2 | style, ts[0]), ts[0]
    for t, length in runs(ts):
        step, now = t - now, t
        if step >= 15:
            out += bytes(0xF0 | int(digit, 16) for digit in reversed(f"{step:x}"))
            step = 0
        out += run("B", step, length, 4)
    if style == 2:
        return out + packed("<I", [y << 12 | x << 1 | p for x, y, p, _ in events])
    out += b"".join(run("<H", y, length, 5) for y, length in runs(ys))
    if style == 1:
        return out + packed("<H", [x << 1 | p for x, _, p, _ in events])
    return out + masked(list(xs)) + b"".join(run("B", p, length, 7) for p, length in runs(ps))


def create(name: str) -> h5py.File:
    file = h5py.File(Path(__file__).with_name(name), "w")
    file.attrs.update(geometry="640x480", serial_number="0042")
    return file


def write_ecf(file: h5py.File, rows: int, chunks: Sequence[bytes]) -> None:
    table = file.create_dataset(
        "CD/events",
        (rows,),
        CD,
        chunks=(CHUNK_ROWS,),
        maxshape=(None,),
        compression=0x8ECF,
        allow_unknown_filter=True,
    )
    for index, chunk in enumerate(chunks):
        table.id.write_direct_chunk((index * CHUNK_ROWS,), chunk)


def main() -> None:
    with create("ecf_three_events.hdf5") as file:
        write_ecf(file, 3, [THREE_EVENTS])
    with create("ecf.hdf5") as file:
        write_ecf(
            file, len(EVENTS), [ecf(EVENTS[style * CHUNK_ROWS :][:CHUNK_ROWS], style) for style in range(3)]
        )
        file.create_dataset(
            "EXT_TRIGGER/events", data=np.array(TRIGGERS, TRIGGER), chunks=(8,), maxshape=(None,)
        )
    with create("gzip.hdf5") as file:
        events = np.array(EVENTS, CD)
        file.create_dataset("CD/events", data=events, chunks=(CHUNK_ROWS,), compression="gzip", shuffle=True)
        file.create_dataset("EXT_TRIGGER/events", data=np.array(TRIGGERS, TRIGGER), compression="gzip")
    with create("plain.hdf5") as file:
        other_types = np.dtype([("x", ">i2"), ("y", "u1"), ("p", "?"), ("t", "<u4")])
        file.create_dataset("CD/events", data=np.array(EVENTS, other_types))
        file.create_dataset("EXT_TRIGGER/events", data=np.array(TRIGGERS, TRIGGER))


if __name__ == "__main__":
    main()
