"""A travel agent. Arguments: LISTEN, or `-`, and then any number of ROLE=ADDRESS."""

import asyncio
import sys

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


async def main(listen: str, *peers: str) -> None:
    addresses = dict(peer.split("=", 1) for peer in peers)
    wire = api.SessionWire(listen=None if listen == "-" else listen, peers=addresses)
    async with api.Endpoint(wire) as endpoint:
        print("ready", wire.address, flush=True)
        await endpoint.serve(advise)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
