"""Builds and runs the `sessc` of this checkout."""

import functools
import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def target_folder() -> Path:
    """The checkout's. Generated projects share it, so their dependencies are built once."""
    command = ["cargo", "metadata", "--format-version=1", "--no-deps"]
    return Path(json.loads(subprocess.check_output(command, cwd=ROOT))["target_directory"])


@functools.cache
def binary(name: str, profile: str = "dev") -> Path:
    """A binary of the workspace, brought up to date."""
    command = ["cargo", "build", "--quiet", "--locked", "--bin", name, "--profile", profile]
    subprocess.run(command, cwd=ROOT, check=True)
    return target_folder() / ("debug" if profile == "dev" else profile) / name


def sessc(
    *arguments: object, cwd: Path = ROOT, stdin: str = "", expect: int = 0
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, and checks its exit code."""
    done = subprocess.run(
        [binary("sessc"), *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "CARGO_TARGET_DIR": str(target_folder())},
        input=stdin,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


class Builder:
    """Builds proxies with `sessc compile --build`, in a folder outside the checkout.

    Every protocol goes through the same project, where the runtime's sources stay as they are, so
    only the first build compiles them."""

    def __init__(self, folder: Path, profile: str = "dev") -> None:
        self.project = folder / "project"
        self._folder = folder
        self._build = ["--build", "--debug"] if profile == "dev" else ["--build"]
        self._builds = 0

    def build(self, protocol: Path, *options: str) -> Path:
        """A folder of its own with the protocol's binaries."""

        sessc("compile", protocol, "-o", self.project, *self._build, *options)
        self._builds += 1
        return Path(shutil.copytree(self.project / "bin", self._folder / f"bin-{self._builds}"))
