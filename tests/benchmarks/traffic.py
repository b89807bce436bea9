"""What a call costs. The contenders take turns in each round, so that noise hits them all."""

from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

from benchmarks.rig import Contender, Rig, Sample, Shape, cpu_seconds
from benchmarks.tables import compare
from harness.servers import Valkey

PEERS = ["HAProxy", "nginx"]
IN_MEMORY, STORED = "sessc, in memory", "sessc, stored"
BUSY: Shape = (8, 8)
CALLS_PER_BOOKING = 3


def take_turns(
    rig: Rig, contenders: Sequence[Contender], traffic: str, shape: Shape, sessions: int, *more: str
) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {contender.name: [] for contender in contenders}
    for _ in range(rig.rounds):
        for each in contenders:
            samples[each.name].append(rig.play(each, traffic, shape, rig.scaled(sessions), *more))
    return samples


def cpu_of(samples: dict[str, list[Sample]]) -> dict[str, list[float]]:
    return {name: [it.cpu_per_call for it in own] for name, own in samples.items()}


def start_all(rig: Rig, stack: ExitStack, traffic: str) -> list[Contender]:
    in_memory = stack.enter_context(rig.sessc(IN_MEMORY, traffic, "--state=memory"))
    stored = stack.enter_context(rig.sessc(STORED, traffic))
    return [*rig.start_peers(stack, traffic), in_memory, stored]


def cpu(rig: Rig) -> None:
    """CPU for each call or streamed message, beside the peers'."""
    loads = [
        ("grpc", "a unary gRPC call", {(1, 1): 1500, BUSY: 8000, (64, 1): 4000}),
        ("stream", "a streamed message and its reply", {BUSY: 256}),
        ("json", "an HTTP/1.1 JSON call", {(1, 1): 1500, (64, 1): 5000}),
    ]
    for traffic, unit, shapes in loads:
        with ExitStack() as stack:
            contenders = start_all(rig, stack, traffic)
            for shape, sessions in shapes.items():
                costs = cpu_of(take_turns(rig, contenders, traffic, shape, sessions))
                compare(f"CPU in µs for {unit}, {shape[0]} x {shape[1]}", costs, PEERS)
                ratio = median(costs[STORED]) / median(costs[IN_MEMORY])
                print(f"  The store costs {ratio:.2f} times memory")


def latency(rig: Rig) -> None:
    """Added latency, at half the rate that the slowest proxy can carry."""
    with ExitStack() as stack:
        proxies = start_all(rig, stack, "grpc")
        flat_out = [rig.play(each, "grpc", BUSY, rig.scaled(5000)) for each in proxies]
        calls = min(sample.calls_per_second for sample in flat_out) / 2
        rate = calls / CALLS_PER_BOOKING
        direct = Contender("direct", rig.services["grpc"])
        samples = take_turns(rig, [direct, *proxies], "grpc", BUSY, int(rate), f"--rate={rate}")
        floors = samples.pop(direct.name)
        for rank in ["p50", "p99"]:
            floor = median(getattr(it, rank) for it in floors)
            added = {name: [getattr(it, rank) - floor for it in s] for name, s in samples.items()}
            title = f"Latency in µs added to a {rank} of {floor:.0f}, at {calls:.0f} calls a second"
            compare(title, added, PEERS)


def variants(rig: Rig) -> None:
    """Two workers, translation from gRPC to JSON, and sessions in Valkey."""
    with ExitStack() as stack:
        valkey = stack.enter_context(Valkey(rig.new_folder()))
        valkey.wait_until_ready()
        proxies = [
            rig.sessc("one worker", "grpc", "--state=memory"),
            rig.sessc("two workers", "grpc", "--state=memory", "--workers=2"),
            rig.sessc("translating", "grpc", "--state=memory", translates=True),
            rig.sessc("with Valkey", "grpc", f"--state=redis://{valkey.address}"),
        ]
        contenders = [stack.enter_context(proxy) for proxy in proxies]
        samples = take_turns(rig, contenders, "grpc", BUSY, 3000)
        compare("CPU in µs for a unary gRPC call, 8 x 8", cpu_of(samples), ["one worker"])
        print(f"  Valkey itself spends {cpu_seconds(valkey.pid) * 1e6 / contenders[-1].calls:.1f}")
        rates = {name: [it.calls_per_second for it in own] for name, own in samples.items()}
        compare("Calls a second, 8 x 8", rates, ["one worker"])
