// Roles that follow their types at random, in protocols with no guards, must never raise an alarm.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";

import { Done, MemoryNetwork } from "../runtime/index.js";
import type { Ir } from "../runtime/index.js";

const STEPS = 40;

async function playOnce(roles: any[], afterRuns: Set<string>, seed: number): Promise<number> {
  const pick = (count: number) => (seed = (seed * 48271) % 2147483647) % count;
  const errors: unknown[] = [];
  let [steps, moving] = [0, 0];
  const spawn = (state: unknown) => play(state).catch((error: unknown) => errors.push(error));
  const goOn = (_: unknown, ...states: unknown[]) => (states.slice(0, -1).forEach(spawn), states.at(-1));

  async function play(state: any): Promise<unknown> {
    const runs: Promise<unknown>[] = [];
    while (!(state instanceof Done) && state.constructor.name !== "End") {
      for (let pause = pick(3); pause > 0; pause--, moving--) await (moving++, setImmediate());
      const ways = Object.getOwnPropertyNames(state.constructor.prototype).filter((it) =>
        /^(send|start|receive|par)/.test(it),
      );
      const way = ways[pick(ways.length)] ?? "";
      if (++steps > STEPS) return new Promise(() => undefined);
      // No type says that a message comes `after runs`.
      if (afterRuns.has(way.toLowerCase())) await Promise.all(runs);
      if (way === "par") state = await state.par(...Array(state.par.length).fill(play));
      else if (way.startsWith("start")) runs.push(spawn(await state[way]({})));
      else if (way.startsWith("send")) state = await state[way]({});
      else if (state.receive.length > 0) state = await state.receive(new Proxy({}, { get: () => goOn }));
      else state = goOn(...((await state.receive()) as [unknown]));
    }
    return state;
  }

  const network = new MemoryNetwork();
  const onViolation = (violation: unknown) => errors.push(violation);
  const parties = await Promise.all(roles.map((api) => api.connect(network.transport(), { onViolation })));
  (await Promise.all(parties.map((party) => party.start("s")))).forEach(spawn);
  do await setImmediate();
  while (moving > 0);
  assert.deepEqual(errors, []);
  return steps;
}

for (const shape of process.env.SHAPES?.split(" ") ?? []) {
  test(shape, async () => {
    const folder = new URL(`../${shape}/`, import.meta.url);
    const roles = await Promise.all(readdirSync(folder).map((role) => import(`${folder}${role}/index.js`)));
    const afterRuns = new Set<string>();
    for (const role of readdirSync(folder)) {
      const { states, messages } = ((await import(`${folder}${role}/ir.js`)).ir as Ir).monitor;
      const awaiting = states.flatMap(({ edges }) => edges).filter((edge) => edge.awaits_runs);
      for (const { message } of awaiting) afterRuns.add(`send${messages[message]?.label}`.toLowerCase());
    }
    let longest = 0;
    for (let seed = 1; seed <= 30; seed++) longest = Math.max(longest, await playOnce(roles, afterRuns, seed));
    assert(longest > roles.length, "no role got beyond its first state");
  });
}
