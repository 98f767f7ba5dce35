"""The examples in the docs and in the sample configuration do what they say."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from conftest import GOLDEYE, ROOT, Serve, run

DEFAULT_URL = "http://127.0.0.1:8640"


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_python_example_runs(serve: Serve) -> None:
    [example] = blocks("docs/python.md", "python")
    output = run(sys.executable, "-c", example.replace(DEFAULT_URL, serve()), cwd=ROOT / "clients/python")
    assert output.endswith("(28, 28)\n")


def test_the_configuration_is_valid_with_every_setting_turned_on(tmp_path: Path) -> None:
    text = re.sub(r"^#(?=\w)", "", (ROOT / "systemd/goldeye.toml").read_text(), flags=re.MULTILINE)
    assert "\nlisten = " in text
    (tmp_path / "goldeye.toml").write_text(text.replace("/etc/goldeye/", ""))
    (tmp_path / "token").write_text("0123456789abcdef")
    (tmp_path / "bench.bias").write_text("1477 % bias_fo\n")
    run(GOLDEYE, "check-config", tmp_path / "goldeye.toml")
