"""Starts the services and the proxies, sends traffic through them, and reads what they spent."""

import ctypes
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import peers
from harness.process import Process, accepts, free_address
from harness.proxy import Proxy
from harness.sessc import ROOT, binary

PROTOCOLS = Path(__file__).with_name("protocols")
TRAVEL = ROOT / "protocols/travel/travel.scr"

# Connections to each service, and sessions at once on each connection.
Shape = tuple[int, int]


@dataclass
class Contender:
    name: str
    addresses: Mapping[str, str]
    # None where the calls go straight to the services.
    pid: int | None = None
    calls: int = 0
    next_key: int = 0
    # As it stood after its last turn. Timers and syncs go on between turns, and must count.
    cpu: float | None = None


@dataclass
class Sample:
    """Times are in microseconds."""

    cpu_per_call: float
    calls_per_second: float
    p50: float
    p99: float


@dataclass
class Rig:
    folder: Path
    profile: str
    rounds: int
    # Multiplies the size of every measurement.
    scale: float
    # By kind of traffic, and then by callee.
    services: dict[str, dict[str, str]] = field(default_factory=dict)

    @contextmanager
    def serving(self) -> Iterator[None]:
        with Process([self.binary("bench-load"), "serve"], self.folder) as process:
            (line,) = process.wait_until("the services to listen", lambda: process.stdout)
            self.services = json.loads(line)
            yield

    def binary(self, name: str) -> Path:
        return binary(name, self.profile)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start_peers(self, stack: ExitStack, traffic: str) -> list[Contender]:
        return [self._start_peer(stack, name, traffic) for name in peers.installed()]

    def _start_peer(self, stack: ExitStack, name: str, traffic: str) -> Contender:
        upstreams, folder = self.services[traffic], self.new_folder()
        addresses = {callee: free_address() for callee in upstreams}
        routes = {addresses[callee]: upstream for callee, upstream in upstreams.items()}
        command = peers.installed()[name](folder, routes, traffic != "json")
        process = stack.enter_context(Process(command, folder))
        process.wait_until(f"{name} to listen", lambda: all(map(accepts, routes)))
        return Contender(name, addresses, process.pid)

    @contextmanager
    def sessc(
        self, name: str, traffic: str, *options: str, translates: bool = False
    ) -> Iterator[Contender]:
        """A proxy for the caller. At the end, its counters must show every message as checked."""
        folder = self.new_folder()
        protocol = _protocol(folder, traffic, translates)
        command = [self.binary("sessc"), "run", *protocol, "--admin=127.0.0.1:0"]
        upstreams = self.services["json" if translates else traffic]
        with Proxy(command, upstreams, folder, options) as proxy:
            contender = Contender(name, proxy.addresses, proxy.process.pid)
            yield contender
            _confirm_all_checked(contender, proxy.metrics())

    def play(
        self, contender: Contender, traffic: str, shape: Shape, sessions: int, *options: str
    ) -> Sample:
        addresses = [address for _, address in sorted(contender.addresses.items())]
        command = [str(self.binary("bench-load")), "play", traffic, *addresses, *options]
        command += [f"--connections={shape[0]}", f"--streams={shape[1]}"]
        command += [f"--first={contender.next_key}", f"--sessions={sessions}"]
        before = contender.cpu or cpu_seconds(contender.pid)
        report = json.loads(subprocess.check_output(command))
        contender.cpu = cpu_seconds(contender.pid)
        spent, calls = contender.cpu - before, report["calls"]
        contender.next_key += sessions
        contender.calls += calls
        return Sample(spent * 1e6 / calls, calls / report["seconds"], report["p50"], report["p99"])


def cpu_seconds(pid: int | None) -> float:
    """User and system time of all the process's threads."""
    if pid is None:
        return 0
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def resident_bytes(pid: int | None) -> int:
    (kibibytes,) = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024


def _protocol(folder: Path, traffic: str, translates: bool) -> list[str]:
    """The arguments that name the protocol and the role."""
    if traffic == "stream":
        return [str(PROTOCOLS / "meter.scr"), "--role=Meter"]
    if traffic == "grpc" and not translates:
        return [str(TRAVEL), "--role=Customer"]
    text = re.sub(r"(?m)^link .*", "", TRAVEL.read_text())
    text += (PROTOCOLS / "json-wire.scr").read_text()
    if translates:
        text += "component App plays Customer { speaks Rpc; }\n"
    (folder / "travel.scr").write_text(text)
    role = "--component=App" if translates else "--role=Customer"
    return ["travel.scr", role, "-I", str(TRAVEL.parent)]


def _confirm_all_checked(contender: Contender, metrics: Mapping[str, float]) -> None:
    def total(verdict: str) -> int:
        series = [key for key in metrics if key.startswith("sessc_messages_total{")]
        return int(sum(metrics[key] for key in series if f'verdict="{verdict}"' in key))

    passed, unchecked, refused = map(total, ["passed", "unchecked", "refused"])
    messages = 2 * contender.calls
    print(f"  {contender.name}: {passed} of {messages} messages checked")
    if (passed, unchecked, refused) != (messages, 0, 0):
        raise SystemExit(f"error: {unchecked} messages went unchecked, and {refused} were refused")
