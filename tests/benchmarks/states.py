"""The states and the time of `sessc verify` with and without each reduction, beside Spin's."""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

from harness.sessc import ROOT, binary
from harness.spin import Verifier

REDUCTIONS = {
    "No reduction": ["--no-partial-order", "--no-symmetry"],
    "Partial order": ["--no-symmetry"],
    "Symmetry": ["--no-partial-order"],
    "Both": [],
}
SPIN = {"Spin, unreduced": "-DNOREDUCE", "Spin": ""}
MOST_STATES = 250_000


def philosophers(count: int) -> str:
    """The ready example at another even size."""
    example = (ROOT / "protocols/philosophers/philosophers.scr").read_text()
    parts = example[example.index("aux local") : example.index("local protocol Table")]
    seats = range(1, count + 1)
    pairs = " && ".join(f"!(P{seat}.eating && P{seat % count + 1}.eating)" for seat in seats)
    text = f"use invariants, refinements;\nsystem Table {{ invariant apart: {pairs}; }}\n{parts}"
    for seat in seats:
        forks = sorted([seat, seat % count + 1], key=lambda fork: fork % 2 == 0)
        text += playing("Table", "Philosopher", f"P{seat}", *(f"F{fork}" for fork in forks))
        text += playing("Table", "Fork", f"F{seat}", f"P{(seat - 2) % count + 1}", f"P{seat}")
    return text


def lock(count: int) -> str:
    """Clients that take turns at one lock."""
    clients = [f"C{number}" for number in range(1, count + 1)]
    inside = " + ".join(f"{client}.inside" for client in clients)
    turns = (f"{{ ask() from {it}; grant() to {it}; free() from {it}; }}" for it in clients)
    roles = ", ".join(f"role {name}" for name in ["Lock", *clients])
    text = f"""use invariants, refinements;
        system Mutex {{ invariant alone: {inside} <= 1; }}
        aux local protocol Client at Own(role Own, role Lock) {{
          var inside: int = 0;
          rec Turn {{
            ask() to Lock; grant() from Lock set inside = 1; free() to Lock set inside = 0;
            continue Turn;
          }}
        }}
        local protocol Mutex at Lock({roles}) {{
          rec Free {{ choice at {", ".join(clients)} {" or ".join(turns)} continue Free; }}
        }}\n"""
    return text + "".join(playing("Mutex", "Client", client, "Lock") for client in clients)


def playing(system: str, part: str, *roles: str) -> str:
    declared = ", ".join(f"role {role}" for role in roles)
    body = f"do {part}({', '.join(roles)});"
    return f"local protocol {system} at {roles[0]}({declared}) {{ {body} }}\n"


def cell(rounds: int, search: Callable[[], int | None]) -> str:
    """The states, and the median time of the whole process."""
    times = []
    for _ in range(rounds):
        started = perf_counter()
        if (states := search()) is None:
            return f"over {MOST_STATES:,}"
        times.append(perf_counter() - started)
    return f"{states:,} ({statistics.median(times) * 1000:,.0f} ms)"


def row(text: str, folder: Path, sessc: Path, optimisation: str, rounds: int) -> list[str]:
    file = folder / "system.scr"
    file.write_text(text)

    def verify(options: list[str]) -> int | None:
        limits = ["--no-induction", f"--max-states={MOST_STATES}", "--format=json"]
        done = subprocess.run([sessc, "verify", file, *limits, *options], capture_output=True)
        *errors, system = json.loads(done.stdout)
        if errors:
            assert all("the search stopped at" in it["message"] for it in errors), errors
            return None
        return max(int(search["states"]) for search in [system, *system["properties"]])

    def pan(verifier: Verifier, depth: int) -> int:
        search = verifier.search(f"-m{depth}")
        assert search.error is None, search.error
        return search.states

    cells = [cell(rounds, partial(verify, options)) for options in REDUCTIONS.values()]
    command: list[str | Path] = [sessc, "compile", file, "--target=promela", "-o", folder / "model"]
    subprocess.run(command, check=True, capture_output=True)
    for flag in SPIN.values():
        verifier = Verifier(folder / "model/model.pml", flags=f"{optimisation} -DSAFETY {flag}")
        # Clearing a stack that is too deep would be most of Spin's time.
        depth = verifier.search("-m5000000").depth + 100
        cells.append(cell(rounds, partial(pan, verifier, depth)))
    return cells


def show(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    systems = {
        "bridge": (ROOT / "protocols/bridge/bridge.scr").read_text(),
        **{f"philosophers-{count}": philosophers(count) for count in (4, 6)},
        **{f"lock-{count}": lock(count) for count in (4, 8, 12)},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--system", action="append", choices=systems, help="all, by default")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--profile", default="release", help="Cargo's")
    parser.add_argument("--sessc", type=Path, help="a binary to measure, in place of building one")
    options = parser.parse_args()
    sessc = options.sessc or binary("sessc", options.profile)
    optimisation = "-O0" if options.profile == "dev" else "-O2"
    show(["System", *REDUCTIONS, *SPIN])
    print("|---" * (1 + len(REDUCTIONS) + len(SPIN)) + "|")
    for name in options.system or systems:
        with tempfile.TemporaryDirectory() as folder:
            cells = row(systems[name], Path(folder), sessc, optimisation, options.rounds)
        show([name, *cells])


if __name__ == "__main__":
    main()
