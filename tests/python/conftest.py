"""A real daemon on loopback, for the tests of the Python client, the docs and the package."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GOLDEYE = Path(os.environ.get("GOLDEYE", ROOT / "target/debug/goldeye")).resolve()

Serve = Callable[..., str]


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Serve]:
    """Starts `goldeye serve` in an empty folder, with a state folder, and returns its address."""

    def start(*args: str | Path, binary: Path = GOLDEYE, **env: str) -> str:
        daemon = subprocess.Popen(
            [binary, "serve", "--listen", "127.0.0.1:0", *args],
            cwd=tmp_path,
            env={**os.environ, "STATE_DIRECTORY": str(tmp_path / "state"), **env},
            stderr=subprocess.PIPE,
            text=True,
        )
        daemons.callback(daemon.wait)
        daemons.callback(daemon.kill)
        assert daemon.stderr
        log = ""
        for line in daemon.stderr:
            if match := re.search(r"listening on (http://[\d.:]+)", line):
                threading.Thread(target=daemon.stderr.read, daemon=True).start()
                return match[1]
            log += line
        pytest.fail(f"the daemon stopped: {log}")

    with ExitStack() as daemons:
        yield start


def run(*command: str | Path, cwd: Path | None = None, **env: str) -> str:
    """The standard output of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **env}, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def recording(tmp_path: Path) -> Path:
    """Three simulated segments."""
    path = tmp_path / "bench.raw"
    run(GOLDEYE, "simulate", "--out", path, "--count", "3")
    return path


@pytest.fixture
def other_weights(tmp_path: Path) -> Callable[[str], Path]:
    """Saves a daemon's weights as new.safetensors, with another medium on their card."""

    def save(url: str) -> Path:
        path = tmp_path / "new.safetensors"
        run("curl", "--fail", "--noproxy", "*", "-o", path, f"{url}/api/weights")
        weights = path.read_bytes()
        end = 8 + int.from_bytes(weights[:8], "little")
        header = json.loads(weights[8:end])
        metadata = json.loads(header["__metadata__"]["goldeye"])
        metadata["card"]["origin"]["medium"] = "milk"
        del metadata["sha256"]
        header["__metadata__"]["goldeye"] = json.dumps(metadata)
        text = json.dumps(header).encode()
        path.write_bytes(len(text).to_bytes(8, "little") + text + weights[end:])
        return path

    return save
