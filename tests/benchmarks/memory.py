"""What open sessions cost."""

from contextlib import ExitStack

from benchmarks.rig import Rig, resident_bytes
from benchmarks.tables import compare
from benchmarks.traffic import BUSY


def sessions(rig: Rig) -> None:
    """Memory for a million open bookings, and CPU for each call among them."""
    few, many = 1000, rig.scaled(1_000_000) + 1000
    with ExitStack() as stack:
        proxies = {}
        for count in [few, many]:
            options = ["--state=memory", f"--max-sessions={2 * many + 1_000_000}"]
            proxy = stack.enter_context(rig.sessc(f"{count} open", "grpc", *options))
            rig.play(proxy, "searches", BUSY, count)
            proxies[count] = proxy
        grown = resident_bytes(proxies[many].pid) - resident_bytes(proxies[few].pid)
        print(f"\nBytes for each open session, kept values included: {grown / (many - few):.0f}")
        costs: dict[str, list[float]] = {proxy.name: [] for proxy in proxies.values()}
        for _ in range(rig.rounds):
            for count, proxy in proxies.items():
                sample = rig.play(proxy, "grpc", BUSY, rig.scaled(8000), f"--lag={count}")
                costs[proxy.name].append(sample.cpu_per_call)
        compare("CPU in µs for a unary gRPC call, 8 x 8", costs, [proxies[few].name])
