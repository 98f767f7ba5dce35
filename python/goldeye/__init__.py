"""Event recordings, the virtual bench and goldeye's models, as NumPy arrays.

Keywords are the options of the commands: `thickness_mm=20` is `--thickness-mm 20`, and `help()` of a call
lists them. `goldeye.spikingjelly` and `goldeye.nir` take networks to other frameworks.
"""

from ._calls import GoldeyeWarning
from ._native import VERSION, GoldeyeError
from .dataset import Dataset, Sample, make_dataset
from .model import Model, Results, Runner, Scores, Step, train, untrained
from .recording import EDGE, EVENT, Bins, Chunk, Recording, simulate

__version__ = VERSION
__all__ = [
    "EDGE",
    "EVENT",
    "Bins",
    "Chunk",
    "Dataset",
    "GoldeyeError",
    "GoldeyeWarning",
    "Model",
    "Recording",
    "Results",
    "Runner",
    "Sample",
    "Scores",
    "Step",
    "make_dataset",
    "simulate",
    "train",
    "untrained",
]
