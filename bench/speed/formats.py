"""One recording in every format that goldeye reads."""

from pathlib import Path

import numpy as np

from ..job import Job


def as_evt21(evt2: Path, out: Path) -> None:
    """An EVT2.1 word is an EVT2 word above a mask of 32 pixels, of which one is set here."""
    header, end, body = evt2.read_bytes().partition(b"% end\n")
    words = np.frombuffer(body, "<u4").astype("<u8")
    is_event = words >> 28 <= 1
    within = np.where(is_event, words >> 11 & 31, 0)
    wide = (words - (within << 11)) << 32 | is_event.astype("<u8") << within
    header = header.replace(b"evt 2.0", b"evt 2.1").replace(b"EVT2;", b"EVT21;endianness=little;")
    out.write_bytes(header + end + wide.tobytes())


def as_hdf5(npy: Path, out: Path) -> None:
    import h5py

    events = np.load(npy)
    with h5py.File(out, "w") as file:
        for column in "xypt":
            file.create_dataset(f"events/{column}", data=events[column], compression=1, chunks=(1 << 16,))


def write_others(job: Job) -> None:
    """From short.raw and short.npy, those formats that goldeye does not write."""
    import faery

    as_evt21(job.folder / "short.raw", job.folder / "evt21.raw")
    as_hdf5(job.folder / "short.npy", job.folder / "short.h5")
    for name in ("short.dat", "short.aedat4"):
        faery.events_stream_from_file(job.folder / "short.raw").to_file(job.folder / name)
