// Well-behaved roles of travel.

import type * as agent from "../travel/agent/index.js";
import type * as customer from "../travel/customer/index.js";
import type * as provider from "../travel/provider/index.js";

export const ROUTE = { origin: "London", destination: "Lisbon" };
export const FLIGHTS = [
  { number: "TP1351", price: 2n ** 53n + 1n },
  { number: "BA502", price: 2n ** 63n - 1n },
];

export async function playAgent(start: agent.AwaitSearch): Promise<agent.End> {
  const [, answering] = await start.receive();
  return (await answering.sendResults({ flights: FLIGHTS })).receive({
    select: ({ flight }, next) => next.sendProviderRef({ ref: `ref-${flight}` }),
    timeout: (_, end) => end,
  });
}

export function playProvider(start: provider.AwaitBookOrTimeout): Promise<provider.End> {
  return start.receive({ book: (_, next) => next.sendOk(), timeout: (_, end) => end });
}

export async function playCustomer(start: customer.SendSearch): Promise<customer.End> {
  const [, choosing] = await (await start.sendSearch(ROUTE)).receive();
  const [{ ref }, booking] = await (await choosing.sendSelect({ flight: "BA502" })).receive();
  return (await booking.sendBook({ token: ref, card: "4929" })).receive({
    ok: (_, end) => end,
    error: ({ reason }) => Promise.reject(new Error(reason)),
  });
}
