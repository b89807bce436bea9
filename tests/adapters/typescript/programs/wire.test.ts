import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import type { AddressInfo, Socket } from "node:net";
import { createInterface } from "node:readline";
import { test } from "node:test";
import type { TestContext } from "node:test";

import { SessionWire } from "../runtime/index.js";
import type { SessionWireOptions, Transport } from "../runtime/index.js";
import * as agent from "../travel/agent/index.js";
import * as customer from "../travel/customer/index.js";
import * as provider from "../travel/provider/index.js";
import * as a from "../values/a/index.js";
import * as b from "../values/b/index.js";
import { playAgent, playCustomer, playProvider, ROUTE } from "./travel.js";

const listen = "127.0.0.1:0";

async function open<P extends { close(): Promise<void> }>(
  t: TestContext,
  api: { connect(wire: Transport): Promise<P> },
  options: SessionWireOptions,
) {
  const wire = new SessionWire(options);
  const party = await api.connect(wire);
  t.after(() => party.close());
  return { party, address: wire.address ?? "" };
}

test("many sessions share the streams", async (t) => {
  const [agents, providers] = [await open(t, agent, { listen }), await open(t, provider, { listen })];
  void agents.party.serve(playAgent);
  void providers.party.serve(playProvider);
  const { party } = await open(t, customer, { peers: { Agent: agents.address, Provider: providers.address } });
  const ends = await Promise.all(Array.from({ length: 50 }, () => party.run(playCustomer)));
  assert.equal(new Set(ends.map((end) => end.sessionId)).size, 50);
});

test("the role that starts sessions may be the one that listens", async (t) => {
  const { party, address } = await open(t, customer, { listen });
  const booking = party.run(playCustomer);
  void (await open(t, agent, { peers: { Customer: address } })).party.serve(playAgent);
  void (await open(t, provider, { peers: { Customer: address } })).party.serve(playProvider);
  assert((await booking) instanceof customer.End);
});

test("dropped connections lose nothing and deliver nothing twice", async (t) => {
  const receivers = await open(t, b, { listen });
  const sockets: Socket[] = [];
  const relay = createServer((near) => {
    const far = connect(Number(receivers.address.split(":")[1]), "127.0.0.1");
    for (const socket of [near, far]) sockets.push(socket.on("error", () => undefined));
    near.pipe(far).pipe(near);
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  t.after(() => relay.close());
  const senders = await open(t, a, { peers: { B: `127.0.0.1:${(relay.address() as AddressInfo).port}` } });

  const numbers = Array.from({ length: 30 }, (_, n) => BigInt(n));
  const sending = (async () => {
    let state = await senders.party.start();
    for (const n of numbers) state = await state.sendForget({ n });
  })();
  const heard: bigint[] = [];
  for (let state = await receivers.party.accept(); heard.length < numbers.length; ) {
    const forget = ({ n }: b.Forget, next: typeof state) => (heard.push(n), next);
    state = await state.receive<typeof state>({ forget } as never);
    // Its receipt has not left yet.
    if (heard.length % 7 === 0) for (const socket of sockets.splice(0)) socket.destroy();
  }
  await sending;
  assert.deepEqual(heard, numbers);
});

test("a peer that has restarted fails the sessions that it lost", async (t) => {
  const before = await open(t, b, { listen });
  const { party } = await open(t, a, { peers: { B: before.address } });
  const state = await (await party.start()).sendForget({ n: 1n });
  await before.party.close();
  await open(t, b, { listen: before.address });
  await assert.rejects(state.sendForget({ n: 2n }), { name: "DeliveryError", message: /restarted/ });
  await (await party.start()).sendForget({ n: 1n });
});

test("an address of the wrong role, and a role that is no peer, are named", async (t) => {
  const { address } = await open(t, provider, { listen });
  const { party } = await open(t, customer, { peers: { Agent: address } });
  await assert.rejects((await party.start()).sendSearch(ROUTE), {
    name: "DeliveryError",
    message: /is not Agent: this is Provider of Travel/,
  });
  await assert.rejects(open(t, customer, { peers: { agent: address } }), /agent is no peer of Customer/);
});

test("roles find each other through the broker, even one that is offered late", async (t) => {
  const child = spawn(process.env.SESSC ?? "", ["broker", "--listen", listen, "--state", "memory"]);
  t.after(() => child.kill());
  const [ready] = await once(createInterface(child.stdout), "line");
  const broker: string = JSON.parse(ready).listen;
  void (await open(t, agent, { listen, broker })).party.serve(playAgent);
  const { party } = await open(t, customer, { broker });
  const start = await party.start();
  void (await open(t, provider, { listen, broker })).party.serve(playProvider);
  assert((await playCustomer(start)) instanceof customer.End);
  assert.equal((await party.run(playCustomer, "chosen")).sessionId, "chosen");
});
