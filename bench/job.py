"""What a part works with: the programs, the public data, and a folder of its own."""

import argparse
import json
import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
PICTURES = ROOT / "docs/pictures"

Json = dict[str, Any]


class Missing(Exception):
    """A part cannot run without something that the user has to bring."""


class Failed(Exception):
    """A program that a part ran did not succeed."""


@dataclass(frozen=True)
class Job:
    options: argparse.Namespace
    folder: Path

    def given(self, option: str) -> Path:
        """The path that an option of `bench/run` names."""
        path: Path | None = getattr(self.options, option.replace("-", "_"))
        if path is None:
            raise Missing(f"it needs --{option}")
        if not path.exists():
            raise Missing(f"it needs --{option}, and there is no {path}")
        return path.absolute()

    def command(self, words: str, *more: object, program: str = "goldeye") -> list[str]:
        """`words` are split at spaces, and each of `more` stays whole, as a path must."""
        return [str(self.given(program)), *words.split(), *map(str, more)]

    def run(self, command: list[str], env: Mapping[str, str] | None = None, cwd: Path | None = None) -> str:
        """The command's standard output."""
        try:
            done = subprocess.run(
                command,
                cwd=cwd or self.folder,
                env={**os.environ, **(env or {})},
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise Missing(f"it needs the program {command[0]}") from None
        if done.returncode:
            raise Failed(f"{shlex.join(command)}\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return done.stdout

    def goldeye(self, words: str, *more: object) -> str:
        return self.run(self.command(words, *more))

    def json(self, words: str, *more: object) -> Json:
        report: Json = json.loads(self.goldeye(words, *more, "--json"))
        return report
