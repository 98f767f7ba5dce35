"""The examples in the docs and in the sample configuration do what they say."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from conftest import GOLDEYE, ROOT, Serve, run
from goldeye_client import Client
from openapi_spec_validator import validate

DEFAULT_URL = "http://127.0.0.1:8640"


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_every_curl_line_succeeds(serve: Serve, other_weights: Callable[[str], Path], tmp_path: Path) -> None:
    shim, scene = tmp_path / "shim.so", tmp_path / "scene.raw"
    run("cc", "-shared", "-fPIC", ROOT / "ffi/openeb-sys/stand-in/stand_in.c", "-o", shim)
    run(GOLDEYE, "simulate", "--out", scene, "--count", "3")
    url = serve("--source", "camera", GOLDEYE_SHIM=str(shim), GOLDEYE_STAND_IN=str(scene))
    # There must be an image to fetch and a model to roll back to.
    client = Client(url)
    next(client.segments(backlog=3))
    client.swap(other_weights(url))

    # Curl reads this file first: a refusal becomes a failure.
    (tmp_path / ".curlrc").write_text("fail-with-body\nnoproxy = *\n")
    lines = [line for block in blocks("docs/reference/api.md", "sh") for line in block.splitlines()]
    for line in lines:
        run(
            "bash",
            "-o",
            "pipefail",
            "-c",
            line.replace(DEFAULT_URL, url),
            cwd=tmp_path,
            CURL_HOME=str(tmp_path),
        )

    shown = set(re.findall(rf"{DEFAULT_URL}([\w/.]*)", "\n".join(lines)))
    paths = client.call("GET", "/api/openapi.json")["paths"]
    assert shown >= {path for path in paths if not path.startswith("/api/teach")} - {"/", "/ws"}


def test_the_lesson_by_curl_succeeds(serve: Serve, tmp_path: Path) -> None:
    url = serve("--rig", "lab")
    (tmp_path / ".curlrc").write_text("fail-with-body\nnoproxy = *\n")
    [script] = blocks("docs/guide/teach.md", "sh")
    run("bash", "-e", "-c", script.replace(DEFAULT_URL, url), cwd=tmp_path, CURL_HOME=str(tmp_path))
    assert (tmp_path / "lesson-00001-model.safetensors").stat().st_size > 1_000_000


def test_the_schema_is_valid_openapi(serve: Serve) -> None:
    validate(Client(serve("--model", "none")).call("GET", "/api/openapi.json"))


def test_the_python_example_runs(serve: Serve) -> None:
    [example] = (block for block in blocks("docs/guide/python.md", "python") if "goldeye_client" in block)
    output = run(sys.executable, "-c", example.replace(DEFAULT_URL, serve()), cwd=ROOT / "clients/python")
    assert output.endswith("(28, 28)\n")


def test_the_configuration_is_valid_with_every_setting_turned_on(tmp_path: Path) -> None:
    text = re.sub(r"^#(?=\w)", "", (ROOT / "systemd/goldeye.toml").read_text(), flags=re.MULTILINE)
    assert "\nlisten = " in text
    (tmp_path / "goldeye.toml").write_text(text.replace("/etc/goldeye/", ""))
    (tmp_path / "token").write_text("0123456789abcdef")
    (tmp_path / "bench.bias").write_text("1477 % bias_fo\n")
    run(GOLDEYE, "check-config", tmp_path / "goldeye.toml")
