"""Formats a copy of a folder of protocols, and checks that this keeps their meaning and settles.

Usage: formatting.py SESSC FOLDER"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def run(sessc: str, folder: Path, *arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sessc, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def meaning(sessc: str, folder: Path, file: Path, roles: set[tuple[str, str]]) -> list[object]:
    """The verdict, the diagnostics' codes, and the machines of an accepted file."""
    checked = run(sessc, folder, "check", file, "-I.", "--format=json")
    codes = sorted(diagnostic["code"] for diagnostic in json.loads(checked.stdout))
    machines = [
        run(sessc, folder, "project", file, "-I.", "--format=json", *options).stdout
        for options in ([f"--protocol={name}", f"--role={role}"] for name, role in sorted(roles))
        if checked.returncode == 0
    ]
    return [checked.returncode, codes, machines]


def fault(sessc: str, before: Path, after: Path, file: Path) -> str | None:
    old, new = ((folder / file).read_text("utf-8", "replace") for folder in (before, after))
    if "".join(old.split()) != "".join(new.split()):
        return "more than white space changed"
    again = run(sessc, after, "fmt", "--check", file)
    is_syntax_error = old == new and "error[E00" in again.stderr
    if again.returncode != 0 and not is_syntax_error:
        return f"formatting it again is not a no-op: {again.stdout}{again.stderr}"
    headers = re.findall(r"protocol (\w+)\(([^)]*)\)", new)
    roles = {(name, role) for name, roles in headers for role in re.findall(r"role (\w+)", roles)}
    if meaning(sessc, before, file, roles) != meaning(sessc, after, file, roles):
        return "its meaning changed"
    return None


def main(sessc: str, before: Path) -> int:
    files = sorted(path.relative_to(before) for path in before.rglob("*.scr"))
    with tempfile.TemporaryDirectory() as scratch:
        after = Path(scratch)
        for path in filter(Path.is_file, before.rglob("*")):
            copy = after / path.relative_to(before)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        run(sessc, after, "fmt", *files)
        with ThreadPoolExecutor() as pool:
            found = pool.map(lambda file: fault(sessc, before, after, file), files)
            faults = [f"{file}: {it}" for file, it in zip(files, found, strict=True) if it]
    print(*faults, f"{len(files) - len(faults)} passed, {len(faults)} failed", sep="\n")
    return 1 if faults or not files else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(str(Path(sys.argv[1]).resolve()), Path(sys.argv[2])))
