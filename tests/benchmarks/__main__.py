"""Measures sessc beside HAProxy and nginx, all on loopback."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import commands, memory, traffic
from benchmarks.rig import Rig

PARTS = {
    part.__name__: part
    for part in [
        traffic.cpu,
        traffic.latency,
        traffic.variants,
        memory.sessions,
        commands.step,
        commands.replay,
        commands.check,
        commands.build,
    ]
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:10}{it.__doc__}" for name, it in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--scale", type=float, default=1, help="the size of each measurement")
    parser.add_argument("--profile", choices=["release", "dev"], default="release")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), options.profile, options.rounds, options.scale)
        with rig.serving():
            for name in options.only:
                PARTS[name](rig)


main()
