"""Plays the two-buyer protocol through three proxies that meet at a broker.

usage: two_buyer.py [SESSC]
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from session_wire import Endpoint, Refused

PROTOCOL = Path(__file__).resolve().parents[1] / "two-buyer.scr"
ROLES = ["Seller", "Buyer2", "Buyer1"]
PRICES = {"Emma": 30, "Ulysses": 90}
BUDGET = 25


def seller(wire: Endpoint, session: str) -> None:
    _, title = wire.receive(session, "Buyer1")
    price = PRICES[title["name"]]
    wire.send(session, "Buyer1", "quote", price=price)
    wire.send(session, "Buyer2", "quote", cost=price)
    if wire.receive(session, "Buyer2")[0] == "buy":
        wire.send(session, "Buyer2", "date", days=3)


def buyer2(wire: Endpoint, session: str) -> str:
    cost = int(wire.receive(session, "Seller")[1]["cost"])
    part = int(wire.receive(session, "Buyer1")[1]["part"])
    if cost - part > BUDGET:
        wire.send(session, "Seller", "quit")
        return f"Buyer2 will not pay {cost - part}"
    wire.send(session, "Seller", "buy", address="1 High Street")
    days = wire.receive(session, "Seller")[1]["days"]
    return f"Buyer2 pays {cost - part}, and the book comes in {days} days"


def ask_price(wire: Endpoint, session: str, name: str) -> int:
    wire.send(session, "Seller", "title", name=name)
    return int(wire.receive(session, "Seller")[1]["price"])


def start(stack: ExitStack, *command: object) -> Any:
    """Runs a sessc server until the stack closes, and gives its `ready` record."""
    words = [*map(str, command), "--state=memory"]
    process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
    stack.callback(process.terminate)
    assert process.stdout
    return json.loads(process.stdout.readline())


def main(sessc: str = "sessc") -> None:
    with ExitStack() as stack:
        broker = start(stack, sessc, "broker", "--listen=127.0.0.1:0")["listen"]
        wires = {}
        for role in ROLES:
            # The role's own route is where peers reach it, and the others are for its program.
            routes = [f"--route={callee}=127.0.0.1:0,-" for callee in ROLES]
            options = [f"--role={role}", f"--broker={broker}", *routes]
            ready = start(stack, sessc, "run", PROTOCOL, *options)
            peers = {r["callee"]: r["listen"] for r in ready["routes"] if r["callee"] != role}
            wires[role] = stack.enter_context(Endpoint("TwoBuyer", role, peers))
        pool = stack.enter_context(ThreadPoolExecutor())

        for session, name, parts in [("s1", "Emma", [15]), ("s2", "Ulysses", [100, 45])]:
            selling = pool.submit(seller, wires["Seller"], session)
            deciding = pool.submit(buyer2, wires["Buyer2"], session)
            print(f"{name} costs {ask_price(wires['Buyer1'], session, name)}")
            for part in parts:
                try:
                    wires["Buyer1"].send(session, "Buyer2", "share", part=part)
                    print(f"  Buyer1 offers {part}")
                except Refused as refused:
                    print(f"  Buyer1 offers {part}, and is refused: {refused}")
            print(f"  {deciding.result()}")
            selling.result()


if __name__ == "__main__":
    main(*sys.argv[1:])
