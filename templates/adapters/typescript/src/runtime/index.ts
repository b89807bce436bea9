// All that the generated modules use. This folder is the same for every protocol.

export { Party } from "./api/party.js";
export type { PartyOptions } from "./api/party.js";
export { Done, State } from "./api/states.js";
export type { Later } from "./api/states.js";
export { TestClock } from "./clock.js";
export type { Clock } from "./clock.js";
export { Aborted, DeliveryError, LimitReached, SessionEnded, SessionError, StateReused, Violation } from "./errors.js";
export { makeInterceptors } from "./interceptor/index.js";
export type { InterceptorOptions, Interceptors } from "./interceptor/index.js";
export type { MonitorRecord } from "./interceptor/table.js";
export type { Ir, ViolationKind } from "./ir.js";
export { MemoryNetwork } from "./transports/memory.js";
export { SessionWire } from "./transports/session-wire.js";
export type { SessionWireOptions } from "./transports/session-wire.js";
export type { Transport } from "./transports/transport.js";
export { parse } from "./values/json.js";
export { Duration, Timestamp } from "./values/time.js";
