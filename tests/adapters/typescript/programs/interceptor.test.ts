import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import type { TestContext } from "node:test";
import { promisify } from "node:util";

import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

import * as feedClient from "../feed/client/index.js";
import * as feedServer from "../feed/server/index.js";
import * as leaseClient from "../lease/client/index.js";
import * as etcd from "../lease/etcd/index.js";
import { Duration, TestClock } from "../runtime/index.js";
import type { MonitorRecord } from "../runtime/index.js";
import * as agent from "../travel/agent/index.js";
import * as customer from "../travel/customer/index.js";
import { ROUTE } from "./travel.js";

const { status } = grpc;
const load = (file: string): any =>
  grpc.loadPackageDefinition(loadSync(`${process.env.CHECKOUT}/${file}`, { longs: String }));
const { Agent, Provider } = load("protocols/travel/travel.proto").travel;
const { KV, Lease } = load("protocols/etcd/rpc.proto").etcdserverpb;
const { Feed } = load("tests/adapters/protocols/feed.proto").feed;

/** A server and its clients, with the monitor on one side. */
async function setUp(
  t: TestContext,
  side: "client" | "server",
  api: Pick<typeof agent, "interceptors">,
  types: any[],
  handlers: any,
) {
  const [records, clock] = [[] as MonitorRecord[], new TestClock()];
  const both = api.interceptors({
    services: types.map((type) => type.service),
    onRecord: (record) => records.push(record),
    clock,
  });
  const server = new grpc.Server({ interceptors: side === "server" ? [both.server] : [] });
  for (const type of types) server.addService(type.service, handlers);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  const options = { interceptors: side === "client" ? [both.client] : [] };
  const clients = types.map((type) => new type(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), options));
  t.after(() => [server.forceShutdown(), clients.map((client) => client.close())]);
  const call = (method: string, request: object, session = "s"): Promise<any> => {
    const client = clients.find((it) => method in it);
    return promisify(client[method].bind(client))(
      request,
      grpc.Metadata.fromHttp2Headers(session ? { "x-session-id": session } : {}),
    );
  };
  return { records, clock, clients, call };
}

function travelHandlers() {
  const heard: string[] = [];
  const failures: object[] = [];
  const answer = (reply: object) => (call: any, done: any) => (
    heard.push(call.getPath()),
    done(failures.shift(), reply)
  );
  const handlers = {
    Search: answer({ flights: [{ number: "BA502", price: "9007199254740993" }] }),
    Select: answer({ ref: "r" }),
    Book: answer({}),
  };
  return { heard, failures, handlers };
}

for (const [side, travel, lease] of [
  ["client", customer, leaseClient],
  ["server", agent, etcd],
] as const) {
  test(`${side}: a bad request never reaches the handler, and a corrected one does`, async (t) => {
    const { heard, handlers } = travelHandlers();
    const { call, records } = await setUp(t, side, travel, [Agent, Provider], handlers);
    await assert.rejects(call("Select", { flight: "BA502" }), {
      code: status.FAILED_PRECONDITION,
      details: /expected `search`/,
    });
    await assert.rejects(call("Search", ROUTE, ""), { details: /no session key/ });
    assert.equal((await call("Search", ROUTE)).flights[0].price, "9007199254740993");
    await call("Search", ROUTE);
    const error = await call("Select", { flight: "XX" }).catch((error) => error);
    assert.deepEqual(error.metadata.get("sessc-refused"), ["request"]);
    assert.equal((await call("Select", { flight: "BA502" })).ref, "r");
    assert.deepEqual(
      heard.map((path) => path.split("/")[2]),
      ["Search", "Search", "Select"],
    );
    assert.deepEqual(
      records.map(({ kind }) => kind),
      ["order", "payload", "refinement"],
    );
  });

  test(`${side}: a late reply is reported once, and reaches the caller as an error`, async (t) => {
    const Search = (_: unknown, done: any) => clock.advance(Duration.seconds(7)).then(() => done(null, {}));
    const { call, records, clock } = await setUp(t, side, travel, [Agent, Provider], { Search });
    await assert.rejects(call("Search", ROUTE), { code: status.INTERNAL, details: /too late/ });
    assert.deepEqual(
      records.map(({ kind, blame }) => [kind, blame]),
      [["timing", "Agent"]],
    );
  });

  test(`${side}: a key born in a reply is followed, over a stream too`, async (t) => {
    const ID = "9007199254740993";
    const handlers = {
      LeaseGrant: (_: unknown, done: any) => done(null, { ID, TTL: 10 }),
      LeaseRevoke: (_: unknown, done: any) => done(null, {}),
      LeaseKeepAlive: (call: any) => call.on("data", () => call.write({ ID, TTL: 10 })).on("end", () => call.end()),
      Put: (_: unknown, done: any) => done(null, {}),
    };
    const { call, records, clock, clients } = await setUp(t, side, lease, [Lease, KV], handlers);
    await call("LeaseGrant", { TTL: 10 });
    const stream = clients[0].LeaseKeepAlive();
    for (let round = 0; round < 3; round++) {
      await clock.advance(Duration.seconds(8));
      stream.write({ ID });
      assert.equal((await once(stream, "data"))[0].ID, ID);
    }
    assert.equal((await once(stream.end().resume(), "status"))[0].code, status.OK);
    await call("Put", { lease: ID });
    await call("Put", { lease: 0 });
    await call("Put", { lease: 5 });
    await call("LeaseRevoke", { ID });
    await assert.rejects(call("Put", { lease: ID }), { code: status.FAILED_PRECONDITION });
    await call("LeaseGrant", { TTL: 10 });
    await call("Put", { lease: ID });
    assert.deepEqual(
      records.map(({ event, session }) => [event, session]),
      [
        ["unchecked", "5"],
        ["violation", ID],
      ],
    );
  });
}

test("a definite failure is undone, a labelled one is a reply, and `once` counts after an indefinite one", async (t) => {
  const { failures, handlers } = travelHandlers();
  const { call, records } = await setUp(t, "client", customer, [Agent, Provider], handlers);
  const booking = { token: "r", payment: { card: "4929" } };
  for (const [session, code] of [
    ["a", status.NOT_FOUND],
    ["b", status.ABORTED],
    ["c", status.UNAVAILABLE],
  ] as const) {
    await call("Search", ROUTE, session);
    await call("Select", { flight: "BA502" }, session);
    failures.push({ code, details: "no" });
    await assert.rejects(call("Book", booking, session), { code, details: "no" });
    await call("Book", booking, session).catch(() => undefined);
  }
  assert.deepEqual(
    records.map(({ session, expected }) => [session, expected]),
    [
      ["b", []],
      ["c", ["ok", "error"]],
    ],
  );
});

test("a bound method with no definition is an error at the start", () => {
  assert.throws(() => customer.interceptors({ services: [Agent.service] }), /lacks \/travel.Provider\/Book/);
});

test("while it adopts, sessions that began before it go on unchecked", async (t) => {
  const adopting = {
    interceptors: (options: agent.InterceptorOptions) => agent.interceptors({ ...options, adopt: Duration.minutes(1) }),
  };
  const { call, records, clock } = await setUp(t, "server", adopting, [Agent], travelHandlers().handlers);
  await call("Select", { flight: "BA502" }, "old");
  await clock.advance(Duration.minutes(1));
  await assert.rejects(call("Select", { flight: "BA502" }, "new"), { code: status.FAILED_PRECONDITION });
  assert.deepEqual(
    records.map(({ event }) => event),
    ["unchecked", "violation"],
  );
});

for (const [side, feed] of [
  ["client", feedClient],
  ["server", feedServer],
] as const) {
  test(`${side}: each message of a stream is judged, and a bad one ends its call`, async (t) => {
    const handlers = {
      Open: (_: unknown, done: any) => done(null, { id: "f" }),
      Push: (call: any, done: any) => {
        let sum = 0;
        call
          .on("data", ({ n }: any) => (sum += Number(n)))
          .on("end", () => done(sum === 3 ? { code: status.NOT_FOUND } : null, { sum }));
      },
      Watch: (call: any) => [1, 2, 0, 3].forEach((n) => call.write({ n })),
    };
    const { call, records, clients } = await setUp(t, side, feed, [Feed], handlers);
    const push = (n: number) => promisify((done) => clients[0].Push(done).end({ id: "f", n }))() as Promise<any>;
    const opening = { mode: "FAST", every: { seconds: 1 }, quotas: { items: 1 } };
    await assert.rejects(call("Open", { ...opening, quotas: {} }), { code: status.FAILED_PRECONDITION });
    await call("Open", opening);
    await assert.rejects(push(0), { code: status.FAILED_PRECONDITION });
    await assert.rejects(push(3), { code: status.NOT_FOUND });
    assert.equal((await push(4)).sum, "4");
    const items: string[] = [];
    const [error] = await once(
      clients[0].Watch({ id: "f" }).on("data", ({ n }: any) => items.push(n)),
      "error",
    );
    assert.deepEqual([items, error.code], [["1", "2"], status.INTERNAL]);
    assert.deepEqual(
      records.map(({ label }) => label),
      ["open", "push", "item"],
    );
  });
}
