"""What mypy and ruff make of generated packages, and of programs that misuse them."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from adapters import samples
from harness.sessc import ROOT, sessc

TEMPLATES = ROOT / "templates/adapters/python"


def run(*command, cwd):
    return subprocess.run([sys.executable, "-m", *command], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def travel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("travel")
    sessc("compile", samples.TRAVEL, "--role", "Agent", "--target", "python", "-o", folder)
    return folder


def test_a_whole_package_passes_mypy_and_ruff(travel):
    for command in (["mypy", "--strict", "travel_agent"], ["ruff", "check"]):
        done = run(*command, cwd=travel)
        assert done.returncode == 0, done.stdout


def test_every_sample_passes_mypy_and_ruff_and_imports(tmp_path):
    """The runtime is the same in all, so here they share one copy. Each README's program is too."""
    shutil.copytree(TEMPLATES / "__package__/_runtime", tmp_path / "all/_runtime")
    names = []
    for protocol in samples.ALL:
        folder = tmp_path / protocol.stem
        sessc("compile", protocol, "--target", "python", "-o", folder)
        for package in [marker.parent for marker in folder.rglob("py.typed")]:
            project = tomllib.loads((package.parent / "pyproject.toml").read_text())["project"]
            assert project["name"] == package.name.replace("_", "-")
            shutil.rmtree(package / "_runtime")
            done = run("ruff", "check", cwd=package.parent)
            assert done.returncode == 0, done.stdout
            name = f"{protocol.stem}_{package.name}".replace("-", "_")
            for file in package.glob("*.py"):
                text = file.read_text().replace("from ._runtime", "from _runtime")
                file.write_text(text.replace(f'"{package.name}"', f'"{name}"'))
            program = re.search(
                "```python\n(.*?)```", (package.parent / "README.md").read_text(), re.S
            )
            text = program[1].replace(package.name, name).replace("=...", "=anything")
            (package / "readme.py").write_text(f"import typing\nanything: typing.Any\n{text}")
            package.rename(tmp_path / "all" / name)
            names.append(name)
    done = run("mypy", "--strict", ".", cwd=tmp_path / "all")
    assert done.returncode == 0, done.stdout
    (tmp_path / "all/load.py").write_text("".join(f"import {name}.readme\n" for name in names))
    done = run("load", cwd=tmp_path / "all")
    assert (done.returncode, done.stderr) == (0, "")


MISTAKES = {
    "out_of_order": ('await got.next.send_provider_ref(ref="r")', "attr-defined"),
    "wrong_payload": ('await got.next.send_results(flights=["BA502"])', "list-item"),
    "forgotten_branch": (
        """match await (await got.next.send_results(flights=[])).receive():
        case api.GotTimeout(_, end):
            return end""",
        "[return]",
    ),
    "unexamined_choice": (
        "return (await (await got.next.send_results(flights=[])).receive()).next",
        "return-value",
    ),
}


def test_mistakes_fail_the_type_check(travel):
    head = "import travel_agent as api\nasync def play(start: api.AwaitSearch) -> api.End:\n"
    for name, (body, _) in MISTAKES.items():
        (travel / f"{name}.py").write_text(f"{head}    got = await start.receive()\n    {body}\n")
    shutil.copy(samples.HERE.parent / "travel/agent.py", travel)
    files = [f"{name}.py" for name in [*MISTAKES, "agent"]]
    errors = run("mypy", "--strict", *files, cwd=travel).stdout.splitlines()
    for name, (_, code) in MISTAKES.items():
        assert any(it.startswith(f"{name}.py") and code in it for it in errors), errors
    assert not any(it.startswith("agent.py") for it in errors), errors
    for file in files:
        (travel / file).unlink()


def test_a_feature_that_a_target_lacks_is_refused_by_name(tmp_path):
    target = shutil.copytree(TEMPLATES, tmp_path / "target")
    table = target / "target.toml"
    table.write_text(table.read_text().replace("lacks = [", 'lacks = ["par", "size()", '))
    upload = samples.HERE / "upload.scr"
    done = sessc("compile", upload, "--templates", target, "-o", tmp_path / "out", expect=1)
    assert "Client needs `par`, which the Python target lacks" in done.stderr
    assert "Store needs `size()`" in done.stderr
    assert not (tmp_path / "out").exists()


def test_compiling_again_removes_stale_files_and_keeps_the_users(tmp_path):
    sessc("compile", samples.TRAVEL, "--role", "Agent", "--target", "python", "-o", tmp_path)
    (tmp_path / "main.py").write_text("mine")
    sessc("compile", samples.TRAVEL, "--role", "Provider", "--target", "python", "-o", tmp_path)
    assert [it.parent.name for it in tmp_path.glob("*/states.py")] == ["travel_provider"]
    assert (tmp_path / "main.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("pattern", "code"), [(r"(?ix) a", 1), (r"\<a", 1), (r"\u0041", 1), (r"\\u(?i:x)(?P<x>a)", 0)]
)
def test_a_pattern_that_re2_would_misread_is_refused(pattern, code, tmp_path):
    message = f'm(s: string) from A to B where s.matches(r"{pattern}");'
    (tmp_path / "p.scr").write_text(
        f"use refinements; global protocol P(role A, role B) {{ {message} }}"
    )
    done = sessc("compile", "p.scr", "--target", "python", "-o", "out", cwd=tmp_path, expect=code)
    assert ("patterns beyond RE2" in done.stderr) == bool(code)
