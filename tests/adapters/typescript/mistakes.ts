// Each marked line must fail the type check with that error, and no other line may.

import type * as customer from "./dist/travel/customer/index.js";
import type * as client from "./dist/upload/client/index.js";

declare const start: customer.SendSearch;
declare const awaiting: customer.AwaitResults;
declare const booked: customer.AwaitOkOrError;
declare const party: customer.Party;
declare const uploading: client.SendPartOrComplete;
declare const forked: client.ParReceiptAndIndexed;

start.sendSearch({ origin: "a", destination: "b" });
start.sendBook({ token: "t", card: "c" }); // Out of order: TS2339
start.receive(); // Its turn to send: TS2339
awaiting.sendSelect({ flight: "f" }); // Its turn to receive: TS2339
start.sendSearch({ origin: "a" }); // A missing field: TS2345
booked.receive({ ok: (_, end) => end, error: (_, end) => end });
booked.receive({ ok: (_, end) => end }); // A forgotten branch: TS2345
party.run((first) => first.sendSearch({ origin: "a", destination: "b" })); // Stops early: TS2322
uploading.startPart({ n: 1, size: 1n }); // A number for 64 bits: TS2322
forked.par(async (first) => (await first.receive())[1]); // A forgotten block: TS2554
forked.par(
  async (first) => (await first.receive())[1],
  (first) => first, // An unfinished one: TS2322
);
