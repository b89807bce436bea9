import json
import re
import shutil
from pathlib import Path

import pytest

from adapters import samples
from adapters.typescript.node import MODULES, TSC, run
from harness.sessc import sessc

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """Every sample's packages, as `src/PROTOCOL/ROLE`, with the test programs. Built to `dist`."""
    root = tmp_path_factory.mktemp("typescript")
    sources = root / "src"
    for protocol in samples.ALL:
        sessc("compile", protocol, "--target", "typescript", "-o", root / "all" / protocol.stem)
    for package in root.glob("all/*/*/package.json"):
        generated = package.parent
        folder = shutil.copytree(generated / "src", sources / generated.relative_to(root / "all"))
        # The runtime is the same everywhere, so one copy is checked for all. The customer keeps
        # its own, to show that separate packages work together.
        if folder != sources / "travel/customer":
            shutil.copytree(folder / "runtime", sources / "runtime", dirs_exist_ok=True)
            shutil.rmtree(folder / "runtime")
            (folder / "runtime").mkdir()
            (folder / "runtime/index.ts").write_text('export * from "../../../runtime/index.js";')
        example = re.findall(r"```ts\n(.*?)```", (generated / "README.md").read_text(), re.S)[0]
        name = json.loads(package.read_text())["name"]
        (folder / "readme.ts").write_text(example.replace(f'from "{name}"', 'from "./index.js"'))
    shutil.copytree(HERE / "programs", sources / "programs")
    shutil.copy(root / "all/travel/customer/tsconfig.json", root)
    (root / "package.json").write_text('{"type": "module"}')
    (root / "node_modules").symlink_to(MODULES)
    run(TSC, cwd=root)
    return root
