import assert from "node:assert/strict";
import { test } from "node:test";

import * as lower from "../awkward/import/index.js";
import * as upper from "../awkward/import-2/index.js";
import * as none from "../awkward/none/index.js";
import * as a from "../relay/a/index.js";
import * as b from "../relay/b/index.js";
import * as c from "../relay/c/index.js";
import { Duration, MemoryNetwork, Timestamp } from "../runtime/index.js";
import type { Violation } from "../runtime/index.js";
import type { Receipt } from "../runtime/transports/transport.js";
import * as agent from "../travel/agent/index.js";
import * as customer from "../travel/customer/index.js";
import * as provider from "../travel/provider/index.js";
import * as client from "../upload/client/index.js";
import * as store from "../upload/store/index.js";
import * as receiver from "../values/b/index.js";
import { FLIGHTS, playAgent, playProvider, ROUTE } from "./travel.js";

async function travel() {
  const network = new MemoryNetwork();
  void (await provider.connect(network.transport(), { onError: () => undefined })).serve(playProvider);
  return {
    network,
    agents: await agent.connect(network.transport()),
    customers: await customer.connect(network.transport()),
  };
}

/** A role with no monitor, which can send anything. */
async function unchecked(network: MemoryNetwork, from: string) {
  const transport = network.transport();
  await transport.open({ protocol: "", role: from, peers: [], outline: "", deliver: (_, respond) => respond({}) });
  return (to: string, label: string, payload: string, run = 0) =>
    new Promise<Receipt>((resolve) => transport.send({ session: "s", run, from, to, label, payload }, resolve));
}

test("a bad send is a typed error, and a corrected one passes", async () => {
  const { agents, customers } = await travel();
  void agents.serve(playAgent);
  const start = await customers.start();
  const error = await start.sendSearch({ origin: "x", destination: "x" }).catch((error: unknown) => error);
  assert(error instanceof customer.Violation);
  assert.deepEqual(
    [error.kind, error.blame, error.expected, error.source],
    ["refinement", "Customer", ["search"], "travel.scr:8"],
  );
  await assert.rejects(start.sendSearch({ origin: 7, destination: "x" } as never), {
    kind: "payload",
    message: /`origin`/,
  });
  const [{ flights }] = await (await start.sendSearch(ROUTE)).receive();
  assert.deepEqual(flights, FLIGHTS);
});

test("a state cannot be used twice, even while its send is under way", async () => {
  const start = await (await travel()).customers.start();
  const first = start.sendSearch(ROUTE);
  await assert.rejects(start.sendSearch(ROUTE), customer.StateReused);
  await first;
  await assert.rejects(start.sendSearch(ROUTE), customer.StateReused);
});

test("a timeout can be sent only after its time, and the choice only before", async () => {
  const { network, agents, customers } = await travel();
  void agents.serve(playAgent);
  const [, choosing] = await (await (await customers.start()).sendSearch(ROUTE)).receive();
  let isDue = false;
  void choosing.waitForTimeoutToAgent().then(() => (isDue = true));
  await network.clock.advance(Duration.minutes(6));
  assert.equal(isDue, false);
  await assert.rejects(choosing.sendTimeoutToAgent(), { kind: "timing", message: /too early/ });
  await network.clock.advance(Duration.milliseconds(1));
  assert.equal(isDue, true);
  await assert.rejects(choosing.sendSelect({ flight: "BA502" }), { kind: "timing", message: /too late/ });
  assert((await (await choosing.sendTimeoutToAgent()).sendTimeoutToProvider()) instanceof customer.End);
});

test("a silent peer is blamed once its deadline and the tolerance have passed", async () => {
  const { network, customers } = await travel();
  let error: unknown;
  (await (await customers.start()).sendSearch(ROUTE)).receive().catch((caught: unknown) => (error = caught));
  await network.clock.advance(Duration.seconds(6));
  assert.equal(error, undefined);
  await network.clock.advance(Duration.milliseconds(1));
  assert.throws(
    () => {
      throw error;
    },
    { kind: "timing", blame: "Agent", label: "results" },
  );
});

test("a program that throws aborts its session, and keeps its error to itself", async () => {
  const { agents, customers } = await travel();
  void agents
    .accept()
    .then((start) => start.receive())
    .then(([, next]) => next.abort("closed today"));
  const searching = await (await customers.start()).sendSearch(ROUTE);
  await assert.rejects(searching.receive(), { name: "Aborted", blame: "Agent", reason: "closed today" });

  const failing = customers.run(async (start) =>
    start.sendSearch(ROUTE).then(() => Promise.reject(new Error("card 4929"))),
  );
  await assert.rejects(failing, /card 4929/);
  const [, answering] = await (await agents.accept()).receive();
  await assert.rejects(answering.sendResults({ flights: [] }), { blame: "Customer", reason: "its program has failed" });
});

test("a peer's bad messages are refused and reported, and never reach the program", async () => {
  const network = new MemoryNetwork();
  const found: Violation[] = [];
  const agents = await agent.connect(network.transport(), { onViolation: (violation) => found.push(violation) });
  const send = await unchecked(network, "Customer");
  const bad = [
    ["select", "{}"],
    ["nonsense", "{}"],
    ["search", "{secret"],
    ["search", '{"origin": null}'],
    ["search", ""],
  ] as const;
  const kinds = [];
  for (const [label, payload] of bad) kinds.push((await send("Agent", label, payload)).refusal?.kind);
  assert.deepEqual(kinds, ["order", "order", "payload", "payload", "refinement"]);
  assert.deepEqual(await send("Agent", "search", '{"origin": "a"}'), {});
  assert.deepEqual((await (await agents.accept()).receive())[0], { origin: "a", destination: "" });
  assert.deepEqual(
    found.map(({ kind }) => kind),
    kinds,
  );
  assert(found.every(({ message }) => !message.includes("secret")));
});

test("runs overlap and finish in any order, beside branches and anytime blocks", async () => {
  const network = new MemoryNetwork();
  void (await store.connect(network.transport())).serve(async (start) => {
    void start.anytime.receive().then(([, run]) => run.sendPong());
    const parts: [bigint, store.SendStored][] = [];
    const take = (state: store.AwaitPartOrComplete): Promise<store.ParReceiptAndIndexed> =>
      state.receive({
        part: async ({ n }, run, next) => {
          if (parts.unshift([n, run]) === 3) for (const [number, each] of parts) await each.sendStored({ number });
          return take(next);
        },
        complete: (_, next) => next,
      });
    const forked = await take(await (await start.receive())[1].sendCreated());
    const joined = await forked.par(
      (one) => one.sendReceipt({ bytes: 6n }),
      (other) => other.sendIndexed(),
    );
    return (await joined.receive())[1];
  });
  const end = await (
    await client.connect(network.transport())
  ).run(async (start) => {
    const [, uploading] = await (await start.sendCreate({ quota: 6n })).receive();
    const runs = [await uploading.startPart({ n: 1n, size: 1n }), await uploading.startPart({ n: 2n, size: 2n })];
    await assert.rejects(uploading.startPart({ n: 3n, size: 4n }), { kind: "refinement" });
    await assert.rejects(uploading.sendComplete({ count: 2n }), { kind: "order" });
    runs.push(await uploading.startPart({ n: 3n, size: 3n }));
    await assert.rejects(uploading.startPart({ n: 4n, size: 0n }), { name: "LimitReached", limit: "collection" });
    assert.deepEqual(await Promise.all(runs.map(async (run) => (await run.receive())[0].number)), [1n, 2n, 3n]);
    const forked = await uploading.sendComplete({ count: 3n });
    await assert.rejects(uploading.startPart({ n: 1n, size: 0n }), client.StateReused);
    const joined = await forked.par(
      async (one) => (await one.receive())[1],
      async (other) => (await other.receive())[1],
    );
    return joined.sendThanks();
  });
  assert((await (await end.anytime.startPing()).receive())[1] instanceof client.Done);
});

test("a reply is judged in the run that it names", async () => {
  const network = new MemoryNetwork();
  const stores = await store.connect(network.transport());
  const send = await unchecked(network, "Client");
  await send("Store", "create", '{"quota": 9}');
  const uploading = await (await (await stores.accept()).receive())[1].sendCreated();
  for (const n of [1, 2]) await send("Store", "part", `{"n": ${n}}`, n);
  const first = await uploading.receive({ part: (_, run) => run, complete: () => assert.fail() });
  await assert.rejects(first.sendStored({ number: 2n }), { kind: "refinement" });
  await first.sendStored({ number: 1n });
});

test("a message that overtakes another peer's is held until its turn", async () => {
  const network = new MemoryNetwork();
  const [as, bs, cs] = [
    await a.connect(network.transport()),
    await b.connect(network.transport()),
    await c.connect(network.transport()),
  ];
  const started = await (await as.start()).sendStart({ wait: Duration.seconds(1) });
  await (await (await bs.accept()).receive())[1].sendSecond({ m: 2n });
  const receiving = (await cs.accept()).receive();
  await started.sendFirst({ n: 1n });
  const [first, next] = await receiving;
  assert.deepEqual([first, (await next.receive())[0]], [{ n: 1n }, { m: 2n }]);
});

test("a violation that aborts tells every peer who is to blame", async () => {
  const network = new MemoryNetwork();
  const as = await a.connect(network.transport());
  await c.connect(network.transport());
  const send = await unchecked(network, "B");
  const waiting = await (await (await as.start("s")).sendStart({ wait: Duration.seconds(1) })).sendFirst({ n: 1n });
  assert.equal((await send("C", "second", '{"m": 0}')).refusal?.aborted, true);
  await assert.rejects(waiting.receive({ done: () => 0, cancel: () => 0 }), { name: "Aborted", blame: "B" });
});

test("awkward names keep their spelling on the wire, and values come through exactly", async () => {
  const network = new MemoryNetwork();
  const start = await (await lower.connect(network.transport())).start();
  const uppers = await upper.connect(network.transport());
  const nones = await none.connect(network.transport());
  const asked = { for: 'é😀"', For: "b", FOR: { self: "s", type: -(2n ** 63n), int: 1n, Int: [2n] } };
  await assert.rejects(start.sendDef({ ...asked, for: '"""*/ {{x}}\\' }), { kind: "refinement" });
  const awaiting = await start.sendDef(asked);
  const [heard, answering] = await (await uppers.accept()).receive();
  assert.deepEqual(heard, asked);
  const fn = {
    list: new Map([["__proto__", Uint8Array.of(255, 0)]]),
    datetime: new Timestamp(-1n),
    after: Timestamp.of(new Date(0)),
  };
  const answer = { fn, new: {}, constructor: 1n, ["__proto__"]: 2n };
  await answering.sendDef2(answer);
  const [answered, next] = await awaiting.receive();
  assert.deepEqual(answered, answer);
  await next.sendMessage200({ _0: 1n, _1: "x" });
  assert.deepEqual((await (await nones.accept()).receive())[0], { _0: 1n, _1: "x" });
});

test("a receiver that reads nothing refuses more than a limit, until it catches up", async () => {
  const network = new MemoryNetwork();
  const receivers = await receiver.connect(network.transport());
  const send = await unchecked(network, "A");
  for (let count = 0; count < 10_000; count++) assert.deepEqual(await send("B", "forget", ""), {});
  assert.equal((await send("B", "forget", "")).refusal?.retryable, true);
  await (await receivers.accept()).receive({ forget: () => undefined } as never);
  assert.deepEqual(await send("B", "forget", ""), {});
});
