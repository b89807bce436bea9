"""Books flights across gRPC, Thrift and HTTP, through two proxies that meet at a broker.

usage: travel_mixed.py [SESSC]
"""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc
from programs import CURSED_CARD, FOLDER, Agent, Customer, Provider

# In place of the protocol's six minutes.
SECONDS_TO_SELECT = 3


def hurried_copy(folder: Path) -> Path:
    for schema in ("travel.proto", "agent.thrift"):
        shutil.copy(FOLDER / schema, folder)
    protocol = folder / "travel-mixed.scr"
    protocol.write_text((FOLDER / protocol.name).read_text().replace("6m", f"{SECONDS_TO_SELECT}s"))
    return protocol


def start(stack: ExitStack, *command: object) -> tuple[Any, Callable[[], Any]]:
    """Runs a sessc server until the stack closes. Gives `ready`, and a reader of records."""
    words = [*map(str, command), "--state=memory"]
    process = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE))
    stack.callback(process.terminate)
    output = process.stdout
    assert output
    return json.loads(output.readline()), lambda: json.loads(output.readline())


def main(sessc: str = "sessc") -> None:
    with ExitStack() as stack:
        protocol = hurried_copy(Path(stack.enter_context(TemporaryDirectory())))
        agent, provider = stack.enter_context(Agent()), stack.enter_context(Provider())
        offer = f"--offer=Travel.Provider={provider.address}"
        broker, _ = start(stack, sessc, "broker", "--listen=127.0.0.1:0", offer)
        run = [sessc, "run", protocol, f"--broker={broker['listen']}"]
        start(stack, *run, "--component=Office", f"--route=Agent=127.0.0.1:0,{agent.address}")
        routes = ["--route=Agent=127.0.0.1:0,-", "--route=Provider=127.0.0.1:0,-"]
        ready, next_record = start(stack, *run, "--component=App", *routes)
        options = [("grpc.enable_http_proxy", 0)]
        channels = {
            route["callee"]: stack.enter_context(grpc.insecure_channel(route["listen"], options))
            for route in ready["routes"]
        }

        def begin(booking: str) -> Customer:
            customer = Customer(channels["Agent"], channels["Provider"], booking)
            print(f"{booking}\n  flights: {customer.search('LHR', 'JFK')}")
            return customer

        def refused(call: Callable[[], object]) -> None:
            try:
                sys.exit(f"a bad call went through: {call()}")
            except grpc.RpcError as error:
                record = next_record()
                print(f"  {error.code().name}: {error.details()}")
                print(f"  {record['kind']} violation, blamed on {record['blame']}")

        customer = begin("good-booking")
        print(f"  seat: {customer.book(customer.select('VS3'))}")

        customer = begin("forged-token")
        token = customer.select("VS3")
        refused(lambda: customer.book("forged"))
        print(f"  seat, with the real token: {customer.book(token)}")

        customer = begin("late-select")
        time.sleep(SECONDS_TO_SELECT + 0.2)
        refused(lambda: customer.select("VS3"))
        customer.give_up()

        customer = begin("malformed-reply")
        token = customer.select("VS3")
        refused(lambda: customer.book(token, CURSED_CARD))


if __name__ == "__main__":
    main(*sys.argv[1:])
