// Books the cheapest flight, after one wrong try. Usage: LISTEN_OR_- [ROLE=ADDRESS…]
// With TLS=CA,KEY,CERT it shows that certificate, and BROKER=ADDRESS finds its peers.

import { readFileSync } from "node:fs";

import { credentials } from "@grpc/grpc-js";
import { connect, SessionWire, Violation } from "travel-customer";
import type { End, SendSearch } from "travel-customer";

async function book(start: SendSearch): Promise<End> {
  const searching = await start.sendSearch({ origin: "London", destination: "Lisbon" });
  const [{ flights }, choosing] = await searching.receive();
  const cheapest = flights.reduce((best, flight) => (flight.price < best.price ? flight : best));
  const selected = await choosing.sendSelect({ flight: cheapest.number });
  const [{ ref }, booking] = await selected.receive();

  const card = "4929123456789015";
  const booked = await booking.sendBook({ token: `${ref}?`, card }).catch((error: unknown) => {
    if (!(error instanceof Violation)) throw error;
    console.log(`refused ${error.kind} ${error.blame}`);
    return booking.sendBook({ token: ref, card });
  });
  return booked.receive({
    ok: (_, end) => {
      console.log(`booked ${cheapest.number} ${String(cheapest.price)}`);
      return end;
    },
    error: ({ reason }, end) => {
      console.log(`declined ${reason}`);
      return end;
    },
  });
}

const [listen = "-", ...routes] = process.argv.slice(2);
const peers = Object.fromEntries(routes.map((route) => route.split("=") as [string, string]));
const [ca, key, cert] = process.env.TLS?.split(",").map((file) => readFileSync(file)) ?? [];
const secured = { broker: process.env.BROKER, channelCredentials: ca && credentials.createSsl(ca, key, cert) };
const customer = await connect(new SessionWire({ listen: listen === "-" ? undefined : listen, peers, ...secured }));
await customer.run(book).finally(() => customer.close());
