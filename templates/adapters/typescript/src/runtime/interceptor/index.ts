import { InterceptingCall, ServerInterceptingCall } from "@grpc/grpc-js";
import type { Interceptor, Metadata, MethodDefinition, ServerInterceptor } from "@grpc/grpc-js";

import { backgroundClock } from "../clock.js";
import type { Clock } from "../clock.js";
import type { Ir } from "../ir.js";
import { Machine } from "../monitor/machine.js";
import { stringify } from "../values/json.js";
import type { Duration } from "../values/time.js";
import { WatchedCall } from "./call.js";
import type { Bound } from "./call.js";
import { ClientCall } from "./client.js";
import { ServerCall } from "./server.js";
import { Table } from "./table.js";
import type { MonitorRecord } from "./table.js";

export interface InterceptorOptions {
  /** The definitions of the services that the wire binds, as `AgentClient.service`. */
  services: object[];
  /** Hears what a proxy would put on record. By default each is printed to standard error. */
  onRecord?: (record: MonitorRecord) => void;
  /** For this long, new keys go unchecked, since their sessions may have begun before this process. */
  adopt?: Duration;
  clock?: Clock;
}

/** One monitor for all of a role's clients and servers. */
export interface Interceptors {
  client: Interceptor;
  server: ServerInterceptor;
}

function print(record: MonitorRecord): void {
  console.error(JSON.stringify(record));
}

export function makeInterceptors(
  ir: Ir,
  { services, onRecord = print, adopt, clock = backgroundClock }: InterceptorOptions,
): Interceptors {
  const machine = new Machine(ir.monitor);
  const report = (record: MonitorRecord): void => {
    queueMicrotask(() => {
      onRecord(record);
    });
  };
  const table = new Table(machine, clock, report, clock.now() + (adopt?.nanos ?? 0n));
  const defined = services.flatMap((service) => Object.values(service) as MethodDefinition<unknown, unknown>[]);
  const wires = ir.wires.filter(({ format }) => format === "grpc");
  const bound: Bound[] = wires.flatMap(({ exchanges, lenient = false }) =>
    exchanges.map((exchange) => ({ ...exchange, lenient })),
  );
  if (stringify(bound).includes('"source":"connection"')) {
    throw new RangeError("the wire reads `connection`, which an interceptor cannot see: use a proxy");
  }
  const methods = new Map(defined.map((method) => [method.path, method]));
  const missing = bound.find(({ endpoint }) => !methods.has(endpoint.grpc.path));
  if (missing) throw new RangeError(`\`services\` lacks ${missing.endpoint.grpc.path}, which the protocol binds`);

  /** Undefined for a call that no label is bound to. */
  const watcher = (path: string, isServed: boolean): ((head: Metadata) => WatchedCall) | undefined => {
    const method = methods.get(path);
    const candidates = bound.filter(
      ({ endpoint, callee }) => endpoint.grpc.path === path && (callee === ir.monitor.role) === isServed,
    );
    return method && candidates.length > 0 ? (head) => new WatchedCall(table, candidates, method, head) : undefined;
  };
  return {
    client: (options, nextCall) => {
      const watch = watcher(options.method_definition.path, false);
      return new InterceptingCall(watch ? new ClientCall(nextCall(options), watch) : nextCall(options));
    },
    server: ({ path }, call) => {
      const watch = watcher(path, true);
      return watch ? new ServerCall(call, watch) : new ServerInterceptingCall(call);
    },
  };
}
