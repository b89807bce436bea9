// Replays traces on the interceptor's table. For each line of `IR<TAB>TRACE`, prints the records.

import { readFileSync } from "node:fs";

import { TestClock } from "../runtime/clock.js";
import { Table } from "../runtime/interceptor/table.js";
import type { MonitorRecord } from "../runtime/interceptor/table.js";
import type { Ir } from "../runtime/ir.js";
import { Machine } from "../runtime/monitor/machine.js";
import { Session } from "../runtime/monitor/session.js";
import { parse, readFields } from "../runtime/values/json.js";
import type { Value } from "../runtime/values/value.js";

interface Line {
  session: string;
  at: number;
  from: string;
  to: string;
  label?: string;
  payload?: unknown;
  call?: number;
  failed?: "definite" | "indefinite";
  retry?: string;
}

function lines(path: string | 0): string[] {
  return readFileSync(path, "utf8").split("\n").filter(Boolean);
}

function replay(ir: Ir, trace: Line[]): MonitorRecord[] {
  const [machine, clock] = [new Machine(ir.monitor), new TestClock()];
  const records: MonitorRecord[] = [];
  const table = new Table(machine, clock, (record) => records.push(record));
  /** The callers of refused requests, whose replies would never have been sent. */
  const refused = new Map<string, string>();
  for (const { session, at, from, to, label, payload = {}, call, failed, retry } of trace) {
    clock.jumpTo(BigInt(Math.round(at * 1e9)));
    const [tracked, callName] = [table.find(session), `${session} ${call}`];
    if (label !== undefined && from !== machine.role && to !== machine.role) continue;
    const caller = refused.get(callName);
    refused.delete(callName);
    if (failed && tracked && call !== undefined) table.endCall(tracked, call, failed);
    if (label === undefined || (caller ?? from) !== from) continue;

    let isRefused = true;
    const message = machine.find(from, to, label);
    if (message === undefined) {
      const known = tracked?.session ?? new Session(machine, clock.now(), () => undefined);
      const { kind, blame, expected, source, reason } = machine.stranger(from, label, known.expected());
      if (known.phase(clock.now()) !== "unchecked")
        records.push({ event: "violation", session, kind, blame, label, expected, source, reason });
    } else {
      const { fields } = machine.message(message);
      let fault: string | undefined;
      const read = (some: typeof fields): Value => {
        try {
          return readFields(payload, some)[0];
        } catch (error) {
          fault ??= String(error);
          return undefined;
        }
      };
      const values = fields.map((field) => read([field]));
      read([]);
      const lenient = ir.wires.some((wire) => wire.lenient);
      const arrival = table.arrival({ message, payload: values, session, retryKey: retry, fault }, call, lenient);
      arrival.ordered = ir.wires.some(
        ({ format, exchanges }) =>
          "lines" in Object(format) && exchanges.some(({ request }) => request?.message === message),
      );
      isRefused = false;
      if (call !== undefined && tracked?.session.openCalls().includes(call))
        table.reply(tracked, session, arrival, () => undefined);
      else table.request(session, arrival, (refusal) => (isRefused = refusal !== undefined));
    }
    if (isRefused && call !== undefined) refused.set(callName, from);
  }
  return records;
}

for (const request of lines(0)) {
  const [ir = "", trace = ""] = request.split("\t");
  console.log(
    JSON.stringify(
      replay(
        parse(readFileSync(ir, "utf8")) as Ir,
        lines(trace).map((line) => parse(line) as Line),
      ),
    ),
  );
}
