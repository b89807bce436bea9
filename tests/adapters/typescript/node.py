"""Builds and installs generated TypeScript, with the tools that `scripts/test` puts in `.tools`."""

import shutil
import subprocess
from pathlib import Path

from adapters.samples import TRAVEL
from harness.sessc import ROOT, sessc

MODULES = ROOT / ".tools/node/node_modules"
TSC = MODULES / ".bin/tsc"


def run(*command: object, cwd: Path, expect: int = 0) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def install_customer(folder: Path) -> list[object]:
    """Packs travel's Customer and installs it in a project. Gives the command of its program."""
    package, project = folder / "package", folder / "project"
    sessc("compile", TRAVEL, "--role", "Customer", "--target", "typescript", "-o", package)
    (package / "node_modules").symlink_to(MODULES)
    project.mkdir()
    run("npm", "pack", "--pack-destination", project, cwd=package)
    (project / "package.json").write_text('{"type": "module"}')
    archive = next(project.glob("*.tgz"))
    run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", archive, cwd=project)
    shutil.copy(ROOT / "tests/adapters/travel/customer.ts", project)
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    run(TSC, *options, "--typeRoots", MODULES / "@types", "customer.ts", cwd=project)
    return ["node", project / "customer.js"]
