"""Writes the HDF5 columns and AEDAT4 files beside it. Needs h5py, hdf5plugin, lz4 and zstandard."""

import struct
from collections.abc import Callable, Sequence
from pathlib import Path

import h5py
import hdf5plugin
import lz4.frame
import numpy as np
import zstandard
from make_hdf5 import CD, EVENTS, Event

HERE = Path(__file__).parent
UNIX_US = 1_700_000_000_000_000
STREAM = (
    '<node name="{}"><attr key="typeIdentifier" type="string">{}</attr><node name="info">{}</node></node>'
)
SIZE = '<attr key="sizeX" type="int">640</attr><attr key="sizeY" type="int">480</attr>'


def write_columns() -> None:
    events = np.array(EVENTS, CD)
    blosc = hdf5plugin.Blosc
    with h5py.File(HERE / "columns_blosc.h5", "w") as file:
        for name, kind, codec, shuffle, rows in [
            ("x", "<u2", "blosclz", blosc.SHUFFLE, 700),
            ("y", "<u2", "lz4", blosc.BITSHUFFLE, 256),
            ("p", "u1", "zlib", blosc.NOSHUFFLE, 300),
            ("t", "<u4", "zstd", blosc.BITSHUFFLE, 400),
        ]:
            options = blosc(cname=codec, shuffle=shuffle)
            file.create_dataset(f"events/{name}", data=events[name].astype(kind), chunks=(rows,), **options)
        file["t_offset"] = UNIX_US
        file["events/width"] = 640
        file.attrs["height"] = 480
    with h5py.File(HERE / "columns_other.h5", "w") as file:
        file.create_dataset("events/xs", data=events["x"].astype("<f4"), compression="lzf", shuffle=True)
        file.create_dataset("events/ys", data=events["y"].astype(">i2"))
        file.create_dataset("events/ps", data=events["p"] == 1, **hdf5plugin.Zstd())
        file.create_dataset("events/ts", data=(events["t"] + UNIX_US) / 1e6, compression="gzip", shuffle=True)
        file["events"].attrs.update(width=640, height=480)


def packet(kind: bytes, count: int, elements: bytes) -> bytes:
    """A FlatBuffer, after its length, whose one field is a list."""
    body = struct.pack("<I4s2xHHHiII", 16, kind, 6, 8, 4, 6, 4, count) + elements
    return struct.pack("<I", len(body)) + body


def event_packet(events: Sequence[Event]) -> bytes:
    records = b"".join(struct.pack("<qhh?3x", UNIX_US + t, x, y, p) for x, y, p, t in events)
    return packet(b"EVTS", len(events), records)


def trigger_packet(triggers: Sequence[tuple[int, int]]) -> bytes:
    count = len(triggers)
    offsets = b"".join(struct.pack("<I", 4 * (count - index) + 24 * index + 8) for index in range(count))
    tables = b"".join(struct.pack("<4HiB3xq", 8, 16, 8, 4, 8, kind, UNIX_US + t) for t, kind in triggers)
    return packet(b"TRIG", count, offsets + tables)


def write_aedat4(name: str, compression: int, pack: Callable[[bytes], bytes]) -> None:
    # The triggers come after the events that they precede, and the kinds 6 and 7 mark a frame.
    contents = [
        (0, event_packet(EVENTS[:40])),
        (1, packet(b"IMUS", 0, b"")),
        (0, event_packet([])),
        (0, event_packet(EVENTS[40:100])),
        (2, trigger_packet([(1000, 1), (1001, 6), (1002, 7), (200_000, 2)])),
    ]
    packets = b"".join(struct.pack("<ii", stream, len(pack(body))) + pack(body) for stream, body in contents)
    streams = STREAM.format(0, "EVTS", SIZE) + STREAM.format(1, "IMUS", "") + STREAM.format(2, "TRIG", "")
    text = f'<dv version="2.0"><node name="outInfo">{streams}</node></dv>'.encode()
    end = 18 + 49 + len(text) + len(packets)
    header = struct.pack(
        "<I4s5H2xiiIq4xI", 20, b"IOHE", 10, 20, 4, 12, 8, 12, compression, 16, end, len(text)
    )
    start = b"#!AER-DAT4.0\r\n" + struct.pack("<I", 49 + len(text)) + header + text + b"\0"
    (HERE / name).write_bytes(start + packets)


if __name__ == "__main__":
    write_columns()
    write_aedat4("plain.aedat4", 0, bytes)
    write_aedat4("lz4.aedat4", 1, lz4.frame.compress)
    write_aedat4("zstd.aedat4", 3, zstandard.compress)
