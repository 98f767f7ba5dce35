"""The examples in the docs and in the sample configuration do what they say, and the links lead somewhere."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from conftest import GOLDEYE, ROOT, Serve, run
from goldeye_client import Client
from openapi_spec_validator import validate

DEFAULT_URL = "http://127.0.0.1:8640"


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def tracked(*patterns: str) -> list[Path]:
    return [ROOT / name for name in run("git", "ls-files", "--", *patterns, cwd=ROOT).splitlines()]


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def resolves(link: str, page: Path) -> bool:
    """Whether a link on a page names a file, and a heading in it as GitHub spells those."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.is_file()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
    return anchor in {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(pages: Iterable[Path]) -> list[str]:
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))]
    assert links
    return [f"{page}: {link}" for page, link in links if not resolves(link, page)]


def test_every_link_resolves() -> None:
    assert broken_links(tracked("*.md")) == []


def test_every_link_resolves_in_the_packaged_manual(tmp_path: Path) -> None:
    run(ROOT / "systemd/debian/manual.sh", tmp_path)
    assert broken_links(tmp_path.rglob("*.md")) == []


def test_every_page_that_a_source_file_names_exists() -> None:
    pattern = r"docs/[A-Za-z0-9_/-]+\.[a-z]+(#[a-z0-9-]+)?"
    named = run("git", "grep", "-IhoE", pattern, "--", ":!*lock*", ":!*/vendor/*", cwd=ROOT).split()
    assert {link for link in named if not resolves(link, ROOT / "README.md")} == set()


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
