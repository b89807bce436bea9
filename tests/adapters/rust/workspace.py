"""Builds every sample's crates, and the programs that use them, in one run of Cargo."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from adapters import samples
from harness.sessc import ROOT, sessc, target_folder

HERE = Path(__file__).parent

MANIFEST = """
[workspace]
resolver = "3"
members = ["programs"]

[profile.dev]
debug = false
"""


@dataclass
class Built:
    crates: list[str]
    # The targets that compiled, with their executables.
    artifacts: dict[str, Path | None] = field(default_factory=dict)
    # The warnings and errors of rustc and Clippy, by target.
    diagnostics: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    log: str = ""

    def program(self, name: str) -> Path:
        path = self.artifacts.get(name)
        assert path, self.report()
        return path

    def report(self) -> str:
        faults = [it for name, all in self.diagnostics.items() if not is_wrong(name) for it in all]
        return "".join(it["rendered"] for it in faults[:20]) + self.log


def is_wrong(target: str) -> bool:
    """Such a program is meant not to compile."""
    return target.startswith("wrong_")


def _generate(folder: Path) -> dict[str, Path]:
    """Travel's crates are as sessc wrote them. The rest use its runtime, so that it builds once."""
    crates = {}
    # The programs use these, so they come first and keep their names.
    used = [*samples.OWN, samples.TRAVEL, HERE / "programs/tally.scr"]
    for protocol in dict.fromkeys([*used, *samples.ALL]):
        output = folder / protocol.stem
        sessc("compile", protocol, "--target", "rust", "-o", output)
        for manifest in sorted(output.glob("*/Cargo.toml")):
            text = manifest.read_text()
            name = tomllib.loads(text)["package"]["name"]
            if name in crates:
                text = text.replace(f'"{name}"', f'"{protocol.stem}-{name}"', 1)
                name = f"{protocol.stem}-{name}"
            if protocol != samples.TRAVEL:
                text = re.sub(r'"[\w-]+-sessc-adapter"', '"travel-sessc-adapter"', text)
                text = text.replace("../sessc-runtime", "../../travel/sessc-runtime")
            manifest.write_text(text)
            crates[name] = manifest.parent.relative_to(folder)
        if protocol != samples.TRAVEL:
            shutil.rmtree(output / "sessc-runtime")
    return crates


def _add_programs(folder: Path, crates: dict[str, Path]) -> None:
    programs = Path(shutil.copytree(HERE / "programs", folder / "programs"))
    shutil.copy(HERE.parent / "travel/provider.rs", programs / "src/bin")
    shutil.copy(samples.TRAVEL.with_suffix(".proto"), programs)
    readmes = "#![allow(unused, clippy::all)]\n"
    with (programs / "Cargo.toml").open("a") as manifest:
        for name, path in crates.items():
            manifest.write(f'{name} = {{ path = "../{path}" }}\n')
            code = (folder / path / "README.md").read_text().split("```rust\n")[1].split("```")[0]
            module = name.replace("-", "_")
            code = re.sub(r"use \w+::\*", f"use ::{module}::*", code)
            readmes += f"mod {module} {{\n{code}}}\n"
    (programs / "src/lib.rs").write_text(readmes)


def _mirror(source: Path, copy: Path) -> None:
    """Leaves unchanged files alone, so that Cargo does not build them again."""
    for path in [it for it in copy.rglob("*") if it.is_file()]:
        if not (source / path.relative_to(copy)).exists():
            path.unlink()
    for path in [it for it in source.rglob("*") if it.is_file()]:
        twin = copy / path.relative_to(source)
        if not twin.exists() or twin.read_bytes() != path.read_bytes():
            twin.parent.mkdir(parents=True, exist_ok=True)
            twin.write_bytes(path.read_bytes())


@functools.cache
def build() -> Built:
    workspace = target_folder() / "tmp/rust-adapters"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        crates = _generate(folder)
        _add_programs(folder, crates)
        (folder / "Cargo.toml").write_text(MANIFEST)
        shutil.copy(ROOT / "Cargo.lock", folder)
        _mirror(folder, workspace)

    # With Clippy as the compiler, one pass over the dependencies serves both linting and running.
    command = ["cargo", "build", "--keep-going", "--message-format=json"]
    command += ["--lib", "--bins", "--test=behaviour", "--package=programs"]
    env = {"CARGO_TARGET_DIR": str(target_folder()), "RUSTC_WORKSPACE_WRAPPER": "clippy-driver"}
    done = subprocess.run(
        command, cwd=workspace, env=os.environ | env, capture_output=True, encoding="utf-8"
    )
    built = Built([name.replace("-", "_") for name in crates], log=done.stderr[-3000:])
    for line in map(json.loads, done.stdout.splitlines()):
        if line["reason"] == "compiler-artifact":
            executable = line["executable"]
            built.artifacts[line["target"]["name"]] = Path(executable) if executable else None
        elif line["reason"] == "compiler-message" and line["message"]["spans"]:
            built.diagnostics.setdefault(line["target"]["name"], []).append(line["message"])
    return built
