"""A travel agent. Arguments: LISTEN, or `-`, and then any number of ROLE=ADDRESS.

With TLS=CA,KEY,CERT,NAME… it listens for customers that have one of those names.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import grpc
import travel_agent as api

FLIGHTS = [api.Flight(number="TP1351", price=120), api.Flight(number="BA502", price=2**53 + 1)]


async def advise(start: api.AwaitSearch) -> api.End:
    _, searching = await start.receive()
    waiting = await searching.send_results(flights=FLIGHTS)
    match await waiting.receive():
        case api.GotSelect(select, selected):
            return await selected.send_provider_ref(ref=f"ref-{select.flight}")
        case api.GotTimeout(_, end):
            return end


def security() -> dict[str, Any]:
    if "TLS" not in os.environ:
        return {}
    words = os.environ["TLS"].split(",")
    ca, key, cert = (Path(file).read_bytes() for file in words[:3])
    credentials = grpc.ssl_server_credentials([(key, cert)], ca, require_client_auth=True)
    return {"server_credentials": credentials, "identities": {"Customer": words[3:]}}


async def main(listen: str, *peers: str) -> None:
    addresses = dict(peer.split("=", 1) for peer in peers)
    wire = api.SessionWire(listen=None if listen == "-" else listen, peers=addresses, **security())
    async with api.Endpoint(wire) as endpoint:
        print("ready", wire.address, flush=True)
        await endpoint.serve(advise)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
