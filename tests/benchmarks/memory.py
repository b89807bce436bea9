"""What open sessions cost."""

from contextlib import ExitStack

from benchmarks.rig import Rig, resident_bytes
from benchmarks.tables import compare
from benchmarks.traffic import BUSY

# A session's key, the numbers and prices of its two flights, and the two cities, which stay for
# as long as the search can be retried.
KEPT = len("1000000" + "London" + "Lisbon" + "TP1351" + "BA502") + 2 * 8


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
        each = grown / (many - few)
        print(f"\nBytes for each open session: {each:.0f}, or {each - KEPT:.0f} beyond its values")
        costs: dict[str, list[float]] = {proxy.name: [] for proxy in proxies.values()}
        for _ in range(rig.rounds):
            for count, proxy in proxies.items():
                sample = rig.play(proxy, "grpc", BUSY, rig.scaled(8000), f"--lag={count}")
                costs[proxy.name].append(sample.cpu_per_call)
        compare("CPU in µs for a unary gRPC call, 8 x 8", costs, [proxies[few].name])
