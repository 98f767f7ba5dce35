"""CPU time and peak memory of each command and Python call, on a job and on one ten times as large."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace

from ..job import Job
from ..pages import figure, publish_timing, table
from . import formats

SCALES = (1, 10)
WIDE_BENCH = "--bench-sensor 1280x720 --bench-region 340,60,600,600 --pixel-mm 0.107 --threshold 0.6"
WIDE = f"{WIDE_BENCH} --tile-size 64"
WIDE_SET = "--targets demo --tile-size 64 --bin-us 1000"
MANY = (
    "--bench-region 300,220,32,32 --pixel-mm 2 --frames 4 --gap-frames 2 "
    "--background-hz 0 --hot-pixel-count 0"
)
BRIEFLY = "--epochs 1 --tracker-epochs 1 --draws 1 --allow-poor"


class Sizes:
    """A folder for each size. In a command, @10 stands for 10 in the one and for 100 in the other."""

    def __init__(self, job: Job) -> None:
        self.jobs = {scale: replace(job, folder=job.folder / str(scale)) for scale in SCALES}
        self.rows: list[list[str]] = []
        for sized in self.jobs.values():
            sized.folder.mkdir()

    def each(self, words: str, command: Callable[[Job, str], list[str]]) -> list[str]:
        seconds, megabytes = [], []
        for scale, job in self.jobs.items():
            # GNU time is small. A child of this process would count this process's memory as its own.
            job.run(["time", "-o", "used", "-f", "%U %S %M", *command(job, scaled(words, scale))])
            user_s, system_s, kibibytes = map(float, (job.folder / "used").read_text().split())
            seconds.append(f"{user_s + system_s:.2f}")
            megabytes.append(figure(kibibytes * 1024e-6))
        return [" / ".join(seconds), " / ".join(megabytes)]

    def prepare(self, words: str) -> None:
        self.each(words, Job.command)

    def goldeye(self, name: str, words: str) -> None:
        self.add(name, self.each(words, Job.command))

    def python(self, name: str, code: str) -> None:
        self.add(
            name, self.each(code, lambda _, text: [sys.executable, "-c", f"from goldeye import *\n{text}"])
        )

    def add(self, name: str, cells: list[str]) -> None:
        print(name, *cells, sep="; ", flush=True)
        self.rows.append([name, *cells])

    def publish(self, name: str, title: str) -> None:
        publish_timing(name, table([title, "CPU, s", "Peak, MB"], self.rows))


def scaled(words: str, scale: int) -> str:
    return re.sub(r"@(\d+)", lambda number: str(int(number[1]) * scale), words)


def wide(job: Job) -> None:
    """The commands, on a large sensor with short bins and a large tile"""
    sizes = Sizes(job)
    sizes.goldeye("`stimulus`", "stimulus --tile-size 64 --count @10 --size 1920x1080 --out shown")
    sizes.goldeye("`simulate`", f"simulate {WIDE} --count @10 --out run.raw")
    sizes.goldeye("`hot-pixels`", "hot-pixels run.raw --min-rate-hz 300 --out mask.json")
    sizes.goldeye("`dataset`", f"dataset run.raw {WIDE_SET} --out run.gset")
    sizes.goldeye("`train`", f"train run.gset {BRIEFLY} --out mine.safetensors")
    sizes.goldeye("`eval`", "eval run.raw --targets demo --model mine.safetensors --out report")
    sizes.goldeye("`infer`", "infer run.raw --model mine.safetensors --out results")
    sizes.publish("wide", "10 / 100 targets, wide")


def many(job: Job) -> None:
    """The commands, on 20,000 short targets"""
    sizes = Sizes(job)
    sizes.goldeye("`simulate`", f"simulate {MANY} --targets shapes --count @2000 --out run.raw")
    sizes.goldeye(
        "`dataset`", "dataset run.raw --targets shapes --region 300,220,32,32 --grid 16x16 --out run.gset"
    )
    sizes.goldeye("`info`", "info run.gset")
    sizes.goldeye(
        "`train`", f"train run.gset --grid 16x16 {BRIEFLY} --image-widths 64,64,64 --out mine.safetensors"
    )
    sizes.prepare(f"simulate {MANY} --targets shapes:1 --count @2000 --out check.raw")
    sizes.goldeye("`eval`", "eval check.raw --targets shapes:1 --model mine.safetensors --out report")
    sizes.goldeye(
        "`infer`", "infer check.raw --model mine.safetensors --step-images --animation --out results"
    )
    sizes.publish("many", "2,000 / 20,000 targets")


def files(job: Job) -> None:
    """Writing and reading each format of events"""
    sizes = Sizes(job)
    sizes.prepare(f"simulate {WIDE} --count @1 --out short.raw --labels labels.csv")
    sizes.prepare(f"simulate {WIDE} --count @1 --bench-format evt3 --out evt3.raw")
    for name, path in {"RAW": "copy.raw", "NumPy": "short.npy", "CSV": "short.csv"}.items():
        sizes.goldeye(f"`convert` to {name}", f"convert short.raw {path}")
    for sized in sizes.jobs.values():
        formats.write_others(sized)
    read = {"EVT2": "short.raw", "EVT2.1": "evt21.raw", "EVT3": "evt3.raw", "DAT": "short.dat"}
    read |= {"NumPy": "short.npy", "AEDAT4": "short.aedat4", "HDF5, gzip": "short.h5", "CSV": "short.csv"}
    for name, path in read.items():
        sizes.goldeye(f"`info` of {name}", f"info {path}")
    counts = (figure(sized.json("info short.raw")["cd_count"] / 1e6) for sized in sizes.jobs.values())
    sizes.publish("files", f"{' / '.join(counts)} million events")


def others(job: Job) -> None:
    """Calibration, and the speckle commands"""
    sizes = Sizes(job)
    sizes.prepare("stimulus --pattern grid --count @8 --size 1920x1080 --out grid")
    sizes.prepare("simulate --stimulus grid --out grid.raw")
    sizes.goldeye("`calibrate`, 8 / 80 passes", "calibrate grid.raw --stimulus grid --out calibration.json")
    sizes.goldeye(
        "`speckle simulate`, 100 / 1,000", "speckle simulate --size 48 --window 288 --count @100 --out pairs"
    )
    sizes.goldeye("`speckle train`", "speckle train pairs --epochs 2 --allow-poor --out glass.safetensors")
    sizes.goldeye("`speckle reconstruct`", "speckle reconstruct pairs --model glass.safetensors --out images")
    sizes.prepare("speckle simulate --point --size 144 --window 288 --shift-um 0:@100:10 --out point")
    sizes.goldeye("`speckle correlate`, 11 / 101", "speckle correlate point")
    sizes.publish("others", "Other jobs")


def calls(job: Job) -> None:
    """The Python package's calls"""
    sizes = Sizes(job)
    sizes.python("`import goldeye`", "")
    bench = "bench_sensor=(1280, 720), bench_region='340,60,600,600', pixel_mm=0.107, threshold=0.6"
    sizes.python("`simulate`", f"simulate('run.raw', {bench}, tile_size=64, count=@5)")
    sizes.python(
        "`make_dataset`", "make_dataset('run.raw', targets='demo', tile_size=64, bin_us=1000, out='run.gset')"
    )
    sizes.python("Every sample of a `Dataset`", "for sample in Dataset('run.gset'): pass")
    sizes.python("`untrained`", "untrained('run.gset', preset='paper-small')")
    briefly = "epochs=1, tracker_epochs=1, draws=1, allow_poor=True"
    sizes.python("`train`", f"train('run.gset', {briefly}).save('mine.safetensors')")
    opened = "recording, model = Recording('run.raw'), Model('mine.safetensors')\n"
    binned = f"{opened}counts = recording.bin(model=model).counts\n"
    for name, code in {
        "`chunks`": f"{opened}for chunk in recording.chunks(): pass",
        "`read`": f"{opened}recording.read()",
        "`read`, `from_arrays`": f"{opened}Recording.from_arrays(*recording.read(), sensor=recording.sensor)",
        "`iter_bins`": f"{opened}for bins in recording.iter_bins(model=model): pass",
        "`run`": f"{opened}model.run(recording)",
        "`bin`": binned,
        "`bin`, `run_counts`": f"{binned}model.run_counts(counts.reshape(@5, -1, *model.bin_shape))",
        "`bin`, `runner`": f"{binned}runner = model.runner()\nfor one in counts: runner.step(one)",
        "`bin`, `trace`": f"{binned}model.trace(counts[:@50])",
        "`score`": f"{opened}model.score('run.gset')",
    }.items():
        sizes.python(name, code)
    sizes.publish("calls", "Python, 5 / 50 targets, wide")
