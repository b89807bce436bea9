"""Times `sessc lsp` from an edit to its diagnostics, and `sessc verify` on a folder of files."""

import argparse
import itertools
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.editor import Editor
from harness.sessc import ROOT, binary


def services() -> Iterator[str]:
    """Many protocols of a usual size, each with guards, deadlines, overlapping runs and a wire."""
    header, rest = (ROOT / "protocols/payments/payments.scr").read_text().split("concurrency;")
    yield header + "concurrency;"
    for n in itertools.count():
        yield re.sub(r"\b(Payment|Client|Provider|Api)\b", rf"\g<1>{n}", rest)


STAGE = """aux global protocol Stage{n}(role Buyer, role Shop, role Bank) {{
  offer{n}(price{n}: int, items{n}: list<Item>) from Shop to Buyer
    where price{n} > 0 && size(items{n}) <= 100 reset t;
  rec Haggle {{
    choice at Buyer {{
      counter{n}(bid: int) from Buyer to Shop where bid < price{n};
      refuse{n}() from Shop to Buyer within 5s;
      continue Haggle;
    }} or {{
      take{n}(sku: string) from Buyer to Shop
        when t <= 10m where items{n}.exists(i, i.sku == sku);
    }}
  }}
  charge{n}(cents: int) from Shop to Bank where cents == price{n};
  choice at Bank {{
    paid{n}(receipt: string) from Bank to Shop within 2s;
  }} or {{
    declined{n}() from Bank to Shop within 2s;
  }}
  do Stage{next}(Buyer, Shop, Bank);
}}

"""


def workflow(lines: int) -> str:
    """One protocol, whose stages call each other."""
    count = lines // STAGE.count("\n") + 1
    roles = "(role Buyer, role Shop, role Bank)"
    return (
        "use timing, refinements;\ntype Item { sku: string, count: int }\n"
        + f"global protocol Sale{roles} {{ do Stage0(Buyer, Shop, Bank); }}\n"
        + "".join(STAGE.format(n=n, next=n + 1) for n in range(count))
        + f"aux global protocol Stage{count}{roles} {{ done() from Shop to Buyer, Bank; }}\n"
    )


def roles() -> Iterator[str]:
    """Many systems of hand-written roles, each with a role that implements another."""
    files = ("conference.scr", "workshop.scr")
    text = "".join((ROOT / "protocols/conference" / name).read_text() for name in files)
    text = re.sub(r"(module|import) \w+;\n|conference\.", "", text)
    for n in itertools.count():
        yield re.sub(r"\b(Conference|Workshop)\b", rf"\g<1>{n}", text)


def filled(parts: Iterator[str], lines: int) -> str:
    text = ""
    while text.count("\n") < lines:
        text += next(parts)
    return text


FILES: dict[str, Callable[[int], str]] = {
    "services": lambda lines: filled(services(), lines),
    "workflow": workflow,
    "roles": lambda lines: filled(roles(), lines),
}


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def time_edits(editor: Editor, file: Path, text: str, rounds: int) -> list[float]:
    """Each edit leaves the file valid, so that every pass runs to its end."""
    document = editor.open(file, text)
    errors = [it["message"] for it in document.diagnostics() if it["severity"] == 1]
    assert not errors, errors
    middle = {"line": text.count("\n") // 2, "character": 0}
    edit = {"range": {"start": middle, "end": middle}, "newText": " "}

    def type_and_wait() -> None:
        document.send([edit])
        document.diagnostics()

    times = [milliseconds(type_and_wait) for _ in range(rounds)]
    document.close()
    return times


def time_verify(folder: Path, program: Path) -> None:
    print(f"\n{'sessc verify':<40}{'ms':>8}  verdict")
    for file in sorted(folder.glob("*.scr")):
        command = [str(program), "verify", str(file)]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        verdicts = re.findall(r"^\w+: (\w+)", done.stdout, re.MULTILINE) or ["error"]
        print(f"{file.name:<40}{1000 * (time.perf_counter() - start):8.1f}  {', '.join(verdicts)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-editor", description=__doc__)
    parser.add_argument("--lines", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--verify", type=Path, metavar="DIR", help="time each .scr file here")
    parser.add_argument("--sessc", type=Path, help="time this binary, and build none")
    options = parser.parse_args()
    program = options.sessc or binary("sessc", "release")

    print(f"{'edit to diagnostics':<24}{'lines':>8}{'median ms':>12}{'slowest ms':>12}")
    with tempfile.TemporaryDirectory() as name, Editor(Path(name), program=program) as ed:
        for kind, write in FILES.items():
            text = write(options.lines)
            times = time_edits(ed, Path(name, f"{kind}.scr"), text, options.rounds)
            lines = text.count("\n")
            print(f"{kind:<24}{lines:8}{statistics.median(times):12.1f}{max(times):12.1f}")
    if options.verify:
        time_verify(options.verify, program)


if __name__ == "__main__":
    main()
