"""The Debian package and `cargo install`, each run outside the checkout."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import GOLDEYE, ROOT, Serve, run
from goldeye_client import Client


@pytest.fixture(scope="module")
def system(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A root folder into which dpkg has installed the package and run its scripts."""
    root = tmp_path_factory.mktemp("system")
    deb = run(ROOT / "systemd/debian/build.sh", tmp_path_factory.mktemp("deb"), GOLDEYE=str(GOLDEYE)).strip()
    (root / "var/lib/dpkg").mkdir(parents=True)
    options = ["--force-depends", "--force-script-chrootless", "--force-not-root", "--path-include=*"]
    as_root = [] if os.geteuid() == 0 else ["fakeroot"]
    run(*as_root, "dpkg", f"--root={root}", f"--log={root}/dpkg.log", *options, "--install", deb)
    return root


def check_main_job(binary: Path, serve: Serve, folder: Path, *serve_args: str | Path) -> None:
    run(binary, "simulate", "--out", "bench.raw", "--count", "2", cwd=folder)
    run(binary, "infer", "bench.raw", "--out", "out", cwd=folder)
    assert len((folder / "out/tracks.csv").read_text().splitlines()) == 1 + 2 * 18
    assert np.load(folder / "out/images.npy").max() > 0.5

    url = serve(*serve_args, binary=binary)
    assert next(Client(url).segments()).image.max() > 0.5
    assert "uPlot" in run("curl", "--fail", "--noproxy", "*", url)


def test_the_package_runs_the_main_job(system: Path, serve: Serve, tmp_path: Path) -> None:
    binary, config = system / "usr/bin/goldeye", system / "etc/goldeye/goldeye.toml"
    run(binary, "check-config", config)
    check_main_job(binary, serve, tmp_path, "--config", config)


def test_the_package_makes_the_units_user_and_group(system: Path) -> None:
    assert "goldeye:" in (system / "etc/passwd").read_text()
    unit = (system / "lib/systemd/system/goldeye.service").read_text()
    rules = (system / "lib/udev/rules.d/70-goldeye.rules").read_text()
    used = set(re.findall(r'(?:\nGroup=|GROUP=")([\w-]+)', unit + rules))
    assert used == {line.split(":")[0] for line in (system / "etc/group").read_text().splitlines()}


def test_every_command_has_a_manual_page_and_completions(system: Path) -> None:
    listing = run(GOLDEYE, "--help").split("Commands:")[1].split("Options:")[0]
    commands = set(re.findall(r"^  (\S+)", listing, re.MULTILINE)) - {"help"}
    assert {"serve", "infer"} <= commands
    share = system / "usr/share"
    for command in commands:
        assert b".SH SYNOPSIS" in gzip.decompress((share / f"man/man1/goldeye-{command}.1.gz").read_bytes())
    complete = 'source "$0"; COMP_WORDS=(goldeye serve --lis); COMP_CWORD=2; _goldeye goldeye --lis serve'
    script = share / "bash-completion/completions/goldeye"
    assert run("bash", "-c", f'{complete}; echo "${{COMPREPLY[@]}}"', script) == "--listen\n"


def test_the_unit_is_valid_and_hardened(system: Path, tmp_path: Path) -> None:
    unit = tmp_path / "goldeye.service"
    text = (system / "lib/systemd/system/goldeye.service").read_text()
    unit.write_text(text.replace("/usr/bin/goldeye", f"{system}/usr/bin/goldeye"))
    verify = subprocess.run(["systemd-analyze", "verify", "--man=no", unit], capture_output=True, text=True)
    assert verify.returncode == 0 and "goldeye" not in verify.stderr, verify.stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=25", unit)


def test_cargo_install_from_git_runs_the_main_job(serve: Serve, tmp_path: Path) -> None:
    # The checkout may be shallow or have changes, so its files go into a repository of their own.
    repository = tmp_path / "goldeye.git"
    run("git", "init", "--bare", repository)
    git = ("git", "--git-dir", repository, "--work-tree", ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    run(
        *git,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "--no-gpg-sign",
        "-m",
        "Test",
    )

    # With the profile and target folder of the binary under test, no dependency is built again.
    # Cargo links what it builds to that binary's path, so the binary is put back afterwards.
    profile = {"debug": "dev"}.get(GOLDEYE.parent.name, GOLDEYE.parent.name)
    aside = GOLDEYE.rename(GOLDEYE.with_suffix(".aside"))
    try:
        run(
            *("cargo", "install", "--locked", "--git", repository.as_uri(), "goldeye", "--root", tmp_path),
            *("--profile", profile, "--target-dir", GOLDEYE.parents[1]),
            cwd=tmp_path,
        )
    finally:
        aside.replace(GOLDEYE)
    check_main_job(tmp_path / "bin/goldeye", serve, tmp_path)
