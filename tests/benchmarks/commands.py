"""What sessc costs with no network."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.rig import TRAVEL, Rig, resident_bytes
from benchmarks.tables import spread
from harness.proxy import Proxy
from harness.sessc import ROOT, binary, target_folder

BOOKING: list[tuple[str, str, str, dict[str, Any]]] = [
    ("Customer", "Agent", "search", {"origin": "London", "destination": "Lisbon"}),
    ("Agent", "Customer", "results", {"flights": [{"number": "TP1351", "price": 120}]}),
    ("Customer", "Agent", "select", {"flight": "TP1351"}),
    ("Agent", "Customer", "providerRef", {"ref": "ref-1"}),
    ("Customer", "Provider", "book", {"token": "ref-1", "card": "4242424242424242"}),
    ("Provider", "Customer", "ok", {}),
]
BOOKINGS_AT_ONCE = 100


def start(command: Sequence[object], **environment: str) -> subprocess.Popen[bytes]:
    words, quiet = [str(word) for word in command], subprocess.DEVNULL
    return subprocess.Popen(words, env=os.environ | environment, stdout=quiet, stderr=quiet)


def run(command: Sequence[object], **environment: str) -> float:
    """Seconds until a command has succeeded."""
    began = time.perf_counter()
    if start(command, **environment).wait():
        raise SystemExit(f"error: this failed: {' '.join(map(str, command))}")
    return time.perf_counter() - began


def peak_memory(command: Sequence[object]) -> int:
    """Read while it runs, since what `wait4` reports is never below the parent's own peak."""
    child, peak = start(command), 0
    while child.poll() is None:
        status = Path(f"/proc/{child.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s+(\d+)", status))])
        time.sleep(0.001)
    return peak * 1024


def step(rig: Rig) -> None:
    """Time and allocations for each step of the monitor."""
    folder = rig.new_folder()
    run([rig.binary("sessc"), "compile", TRAVEL, "--role=Customer", "--target=ir", "-o", folder])
    (ir,) = folder.glob("[!.]*.json")
    units = {"release": "Nanoseconds", "dev": "Allocations"}
    for profile in dict.fromkeys([rig.profile, "dev"]):
        lines = subprocess.check_output([binary("bench-step", profile), ir], text=True)
        print(f"\n{units[profile]} for each step: {', '.join(lines.splitlines())}")


def trace(bookings: int) -> Iterator[str]:
    """Three bookings a second, so that a long trace outlasts the hour for which each is kept."""
    for first in range(0, bookings, BOOKINGS_AT_ONCE):
        for index, (sender, receiver, label, payload) in enumerate(BOOKING):
            line = {"at": first / 3 + index, "from": sender, "to": receiver, "label": label}
            for key in range(first, first + BOOKINGS_AT_ONCE):
                yield json.dumps({"session": f"s{key}", **line, "payload": payload}) + "\n"


def replay(rig: Rig) -> None:
    """Lines a second, and memory for a short trace and a long one."""
    print()
    for bookings in map(rig.scaled, [50_000, 200_000]):
        path = rig.folder / "trace.jsonl"
        with path.open("w") as file:
            lines = sum(file.write(line) > 0 for line in trace(bookings))
        command = [rig.binary("sessc"), "replay", TRAVEL, "--role=Customer", path]
        rates = spread([lines / run(command) / 1000 for _ in range(rig.rounds)])
        peak = peak_memory(command) / 2**20
        print(f"Replay of {lines} lines: {rates} thousand a second, in {peak:.1f} MiB")


def check(rig: Rig) -> None:
    """`sessc check` on the two-buyer protocol, as a whole process."""
    command = [rig.binary("sessc"), "check", ROOT / "protocols/two-buyer/two-buyer.scr"]
    times = [run(command) * 1000 for _ in range(10 * rig.rounds)]
    print(f"\nMilliseconds to check the two-buyer protocol: {spread(times)}")


def build(rig: Rig) -> None:
    """The time to build a generated proxy, and its memory when idle."""
    project = rig.new_folder()
    command = [rig.binary("sessc"), "compile", TRAVEL, "--role=Customer", "--build", "-o", project]
    # A debug run only shows that the benchmark works, so it may use what is built already.
    target: Path = project / "target" if rig.profile == "release" else target_folder()
    debug = [] if rig.profile == "release" else ["--debug"]
    seconds = run([*command, *debug], CARGO_TARGET_DIR=str(target))
    generated = project / "bin/customer-proxy"
    size = generated.stat().st_size / 2**20
    print(f"\nA generated proxy takes {seconds:.0f} s to build, and {size:.1f} MiB on disk")
    run_from_source = [rig.binary("sessc"), "run", TRAVEL, "--role=Customer"]
    commands: dict[str, Sequence[object]] = {"it": [generated], "`sessc run`": run_from_source}
    for name, words in commands.items():
        with Proxy(words, rig.services["grpc"], rig.new_folder()) as proxy:
            print(f"Idle, {name} has {resident_bytes(proxy.process.pid) / 2**20:.1f} MiB in memory")
