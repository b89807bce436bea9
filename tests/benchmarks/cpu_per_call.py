"""CPU per unary gRPC call of the travel customer's proxy, beside HAProxy's in the same run."""

import argparse
import ctypes
import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from harness.process import Process, accepts, free_address
from harness.proxy import Proxy
from harness.sessc import ROOT, Builder, binary

# Connections to each service, and calls at once for each connection.
SHAPES = [(1, 1), (8, 8), (64, 1)]
CALLS_PER_BOOKING = 3

HAPROXY_HEAD = """
global
  nbthread 1
  maxconn 1000
defaults
  mode http
  timeout connect 5s
  timeout client 300s
  timeout server 300s
"""
HAPROXY_ROUTE = """
listen {callee}
  bind {listen} proto h2
  http-reuse always
  server upstream {upstream} proto h2
"""


@dataclass
class Contender:
    name: str
    pid: int
    addresses: Mapping[str, str]


def cpu_seconds(pid: int) -> float:
    """User and system time of all the process's threads."""
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def start_haproxy(stack: ExitStack, folder: Path, upstreams: Mapping[str, str]) -> Contender:
    addresses = {callee: free_address() for callee in upstreams}
    routes = [
        HAPROXY_ROUTE.format(callee=callee, listen=addresses[callee], upstream=upstream)
        for callee, upstream in upstreams.items()
    ]
    (folder / "haproxy.cfg").write_text(HAPROXY_HEAD + "".join(routes))
    process = stack.enter_context(Process(["haproxy", "-db", "-f", "haproxy.cfg"], folder))
    process.wait_until("HAProxy to listen", lambda: all(map(accepts, addresses.values())))
    return Contender("HAProxy", process.pid, addresses)


def measure(
    load: Path, contenders: list[Contender], rounds: int, bookings: int
) -> dict[tuple[str, tuple[int, int]], list[float]]:
    """Microseconds a call, by contender and shape. They take turns, so noise hits them all."""
    keys = itertools.count(0, bookings)
    costs: dict[tuple[str, tuple[int, int]], list[float]] = {}
    for _, shape, contender in itertools.product(range(rounds), SHAPES, contenders):
        to = [contender.addresses["Agent"], contender.addresses["Provider"]]
        before = cpu_seconds(contender.pid)
        subprocess.run([load, "book", *to, *map(str, [*shape, next(keys), bookings])], check=True)
        cost = (cpu_seconds(contender.pid) - before) * 1e6 / (bookings * CALLS_PER_BOOKING)
        costs.setdefault((contender.name, shape), []).append(cost)
    return costs


def print_table(costs: Mapping[tuple[str, tuple[int, int]], list[float]]) -> None:
    print("CPU in µs a call: median (least to most), and times HAProxy's median\n")
    print(f"{'connections x streams':22}", *(f"{f'{c} x {s}':>28}" for c, s in SHAPES))
    for name in dict.fromkeys(name for name, _ in costs):
        cells = []
        for shape in SHAPES:
            own = costs[name, shape]
            median = statistics.median(own)
            ratio = median / statistics.median(costs["HAProxy", shape])
            cells.append(f"{median:.1f} ({min(own):.1f} to {max(own):.1f}) {ratio:.2f}")
        print(f"{name:22}", *(f"{cell:>28}" for cell in cells))


def confirm_all_checked(name: str, proxy: Proxy, messages: int) -> None:
    metrics = proxy.metrics()

    def total(verdict: str) -> int:
        series = [key for key in metrics if key.startswith("sessc_messages_total{")]
        return int(sum(metrics[key] for key in series if f'verdict="{verdict}"' in key))

    passed, unchecked, refused = map(total, ["passed", "unchecked", "refused"])
    print(
        f"{name}: {passed} of {messages} messages checked, {unchecked} unchecked, {refused} refused"
    )
    if (passed, unchecked, refused) != (messages, 0, 0):
        raise SystemExit("error: not every message was checked")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--bookings", type=int, default=5000, help="in each measurement")
    parser.add_argument("--profile", choices=["release", "dev"], default="release")
    options = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        load = binary("travel-load", options.profile)
        protocol = ROOT / "protocols/travel/travel.scr"
        binaries = Builder(folder, options.profile).build(protocol, "--role", "Customer")

        services = stack.enter_context(Process([load, "serve"], folder))
        (line,) = services.wait_until("the services to listen", lambda: services.stdout)
        upstreams = dict(zip(["Agent", "Provider"], line.split(), strict=True))
        contenders = [start_haproxy(stack, folder, upstreams)]
        proxies = {}
        for name, state in {"sessc, in memory": "memory", "sessc, stored": "store"}.items():
            flags = ["--state", state, "--admin", "127.0.0.1:0"]
            proxy = Proxy([binaries / "customer-proxy"], upstreams, folder, flags)
            proxies[name] = stack.enter_context(proxy)
            contenders.append(Contender(name, proxy.process.pid, proxy.addresses))

        print_table(measure(load, contenders, options.rounds, options.bookings))
        print()
        calls = options.rounds * len(SHAPES) * options.bookings * CALLS_PER_BOOKING
        for name, proxy in proxies.items():
            confirm_all_checked(name, proxy, messages=2 * calls)


if __name__ == "__main__":
    main()
