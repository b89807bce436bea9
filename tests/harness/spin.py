"""Builds and runs Spin's verifier for a model."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Search:
    # As "invalid end state", "assertion violated" or "acceptance cycle".
    error: str | None
    states: int
    depth: int


class Verifier:
    """It is built beside the model, with `defines` for Spin and `flags` for the C compiler."""

    def __init__(self, model: Path, *, defines: str = "", flags: str = "-O0") -> None:
        self._folder = model.parent
        self._run("spin", *defines.split(), "-a", model.name)
        self._run("cc", "-w", *flags.split(), "-o", "pan", "pan.c")

    def _run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def search(self, *options: str) -> Search:
        """Fails unless the search found an error or was complete."""
        output = self._run("./pan", "-n", "-m200000", "-w20", *options)
        error = re.search(r"^pan:1: (\w+ \w+( state)?)", output, re.MULTILINE)
        states = re.search(r"(\S+) states, stored", output)
        depth = re.search(r"depth reached (\d+)", output)
        assert states, output
        assert depth, output
        assert error or not re.search("too small|not completed|errors: [1-9]", output), output
        return Search(error[1] if error else None, int(float(states[1])), int(depth[1]))

    def deadlocks(self) -> bool:
        return self._finds("invalid end state", "-A")

    def breaks_an_assertion(self) -> bool:
        return self._finds("assertion violated", "-E")

    def leaves_a_message_or_deadlocks(self) -> bool:
        return self._finds("invalid end state", "-A", "-q")

    def has_a_fair_cycle(self) -> bool:
        return self._finds("acceptance cycle", "-a", "-f")

    def _finds(self, fault: str, *options: str) -> bool:
        error = self.search(*options).error
        assert error in (fault, None), error
        return error is not None
