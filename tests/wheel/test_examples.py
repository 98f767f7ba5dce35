"""The notebook and the examples in the docs run, and say what they should."""

import re
import subprocess
import sys
from pathlib import Path

from conftest import ROOT


def python(folder: Path, *words: str | Path) -> str:
    return subprocess.run(
        [sys.executable, *words], cwd=folder, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_the_notebook_tells_a_bench_that_works_from_one_that_does_not(tmp_path: Path) -> None:
    output = python(tmp_path, ROOT / "examples/will_it_work.py")
    print(output)
    verdicts = output.splitlines()[-4:]
    assert verdicts[0].endswith("works") and not verdicts[-1].endswith("works")
    assert {path.name for path in tmp_path.iterdir()} == {"recording.png", "sweep.png"}


def test_the_examples_in_the_docs_run(tmp_path: Path) -> None:
    text = "".join((ROOT / page).read_text() for page in ("python/README.md", "docs/guide/python.md"))
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    script = "\n".join(block for block in blocks if "goldeye_client" not in block)
    # Only the length of the training is changed.
    python(
        tmp_path,
        "-c",
        script.replace("count=400", "count=30, frames=4")
        .replace("range(50)", "range(1)")
        .replace("epochs=10", "epochs=1, allow_poor=True"),
    )
    assert {"mine.safetensors", "from-torch.safetensors", "tracker.nir"} <= {
        path.name for path in tmp_path.iterdir()
    }


def test_the_package_needs_neither_pytorch_nor_the_checkout(tmp_path: Path) -> None:
    found = python(tmp_path, "-c", "import sys, goldeye; print('torch' in sys.modules, goldeye.__file__)")
    assert found.startswith("False") and f"{ROOT}/python" not in found
