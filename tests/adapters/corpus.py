"""One corpus of traces, on which each language's monitor must agree with `sessc replay`.

A driver reads lines of `IR_PATH<TAB>TRACE_PATH`. For each it prints one line: the trace's records,
as a JSON array.
"""

import functools
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adapters import samples, traces
from harness.sessc import binary, sessc

COMPARED = ("event", "kind", "blame", "label", "expected", "source")

BySession = dict[str, list[dict[str, Any]]]


@dataclass
class Case:
    ir: Path
    trace: Path
    records: BySession


def by_session(records: list[dict[str, Any]]) -> BySession:
    found: BySession = defaultdict(list)
    for record in records:
        found[record["session"]].append({key: record.get(key) for key in COMPARED})
    return found


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sessc-corpus-")


@functools.cache
def cases(seed: int) -> list[Case]:
    """A trace for each role of each sample protocol."""
    found = []
    for protocol in samples.ALL:
        folder = Path(_folder().name, str(seed), protocol.stem)
        sessc("compile", protocol, "--target", "ir", "-o", folder)
        for ir in sorted(folder.glob("[!.]*.json")):
            lines = traces.trace(json.loads(ir.read_text()), f"{seed}/{protocol.stem}/{ir.stem}")
            trace = ir.with_suffix(".jsonl")
            trace.write_text("".join(json.dumps(line) + "\n" for line in lines))
            done = subprocess.run([binary("sessc"), "replay", ir, trace], capture_output=True)
            assert done.returncode in (0, 1), done.stderr
            assert b"error" not in done.stderr.split(b":")[0], done.stderr
            records = [json.loads(line) for line in done.stdout.splitlines()]
            found.append(Case(ir, trace, by_session(records)))
    return found


def check(driver: Sequence[object], seed: int = 0, env: dict[str, str] | None = None) -> None:
    requests = "".join(f"{case.ir}\t{case.trace}\n" for case in cases(seed))
    command = [str(word) for word in driver]
    done = subprocess.run(command, input=requests, capture_output=True, encoding="utf-8", env=env)
    assert done.returncode == 0, done.stderr
    differences = []
    for case, answer in zip(cases(seed), done.stdout.splitlines(), strict=True):
        records = by_session(json.loads(answer))
        for session in sorted({*records, *case.records}):
            if records[session] != case.records[session]:
                differences.append(_describe(case, session, records[session]))
    assert not differences, f"{len(differences)} sessions differ:\n" + min(differences, key=len)


def _describe(case: Case, session: str, records: list[dict[str, Any]]) -> str:
    lines = [it for it in case.trace.read_text().splitlines() if f'"session": "{session}"' in it]
    sections: list[Sequence[object]] = [[f"{case.ir.parent.name}/{case.ir.name}"], lines]
    sections += [["sessc replay:"], case.records[session], ["the driver:"], records]
    return "\n".join(str(line) for section in sections for line in section)
