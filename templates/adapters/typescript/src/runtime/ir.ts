// The parts of sessc's session IR that this package reads.

export type Scalar = "bool" | "int" | "uint" | "double" | "string" | "bytes" | "duration" | "timestamp" | "dynamic";

export type Type =
  | Scalar
  | { list: Type }
  | { map: [Type, Type] }
  | { record: { name: string; fields: Field[] } }
  | { opaque: string };

export interface Field {
  name: string;
  type: Type;
}

export interface Nanos {
  seconds: number;
  subsecond: number;
}

export type Constant =
  | "unknown"
  | { bool: boolean }
  | { int: number | bigint }
  | { uint: number | bigint }
  | { double: number | bigint | string }
  | { string: string }
  | { bytes: number[] }
  | { duration: Nanos }
  | { timestamp: Nanos }
  | { list: Constant[] }
  | { map: [Constant, Constant][] }
  | { record: Constant[] };

export type Relation = "equal" | "unequal" | "less" | "less_or_equal" | "greater" | "greater_or_equal";
export type Operator = "add" | "subtract" | "multiply" | "divide" | "remainder";
export type Fold = "all" | "exists" | "exists_one" | "map" | "filter";
export type Callee = string | { get: string };

export type Expr =
  | "now"
  | { const: Constant }
  | { input: number }
  | { slot: number }
  | { item: number }
  | { not: Expr }
  | { and: Expr[] }
  | { or: Expr[] }
  | { if: [Expr, Expr, Expr] }
  | { compare: [Relation, Expr, Expr] }
  | { arithmetic: [Operator, Expr, Expr] }
  | { in: [Expr, Expr] }
  | { field: [Expr, number] }
  | { index: [Expr, Expr] }
  | { call: [Callee, Expr[]] }
  | { matches: [Expr, string] }
  | { list: Expr[] }
  | { map: [Expr, Expr][] }
  | { record: Expr[] }
  | { each: [Fold, Expr, Expr] }
  | { read: [Expr, string[], Type] }
  | { present: [Expr, string[]] };

export type ViolationKind = "order" | "refinement" | "timing" | "payload";

export interface Clause {
  source: string;
  text: string;
}

export interface Bound {
  clock: number;
  comparison: "below" | "at_most" | "at_least" | "above";
  limit: Expr;
  clause: Clause;
}

export interface Assignment {
  slot: number;
  key: Expr | null;
  value: Expr;
  clause: Clause;
}

export interface Edge {
  message: number;
  to: number;
  awaits_runs?: boolean;
  bounds?: Bound[];
  guards?: { holds: Expr; kind: ViolationKind; clause: Clause }[];
  assignments?: Assignment[];
  resets?: number[];
  forgets?: number[];
}

export interface State {
  edges: Edge[];
  final: boolean;
  starts?: number[];
  forks?: number[];
  waiting?: number[];
  overtaking?: number[];
  expiry?: Bound;
}

export interface Request {
  idempotent: boolean;
  once: boolean;
  opens: "new_key" | "new_or_ended_key" | "never";
  key_in_reply: boolean;
}

export interface Message {
  from: number;
  to: number;
  label: string;
  fields: Field[];
  carriage: "unspecified" | { request?: Request; reply?: { to: number[] } };
  on_violation: "refuse" | "drop" | "abort";
  source: string;
  skew?: { expiry?: Bound; may_be_earlier: boolean; may_be_later: boolean };
}

export interface Slot {
  name: string;
  shared: boolean;
  kind: { value?: { initial: Constant; limit: number | null }; clock?: { restarts_on_retry: boolean } };
}

export interface Monitor {
  roles: string[];
  role: number;
  messages: Message[];
  slots: Slot[];
  states: State[];
  initial: number;
  anytime: number[];
  tolerance: Nanos;
}

export type ProtoKind =
  | string
  | { enum: { values: [number, string][]; closed: boolean } }
  | { wrapper: ProtoKind }
  | { entry: [ProtoField, ProtoField] };

export interface ProtoField {
  number: number;
  kind: ProtoKind;
  repeated?: boolean;
  tracks_presence?: boolean;
  default?: Constant;
}

export interface Read {
  path: ProtoField[];
  shape: Shape;
}

export type Shape =
  | "presence"
  | "text"
  | { scalar: Type }
  | { dynamic: string[] }
  | { list: Shape }
  | { map: [Type, Shape] }
  | { record: Read[] };

export type Source = "status_code" | "status_message" | "stream" | { protobuf: Read } | { header: [string, Shape] };

export interface Mapping {
  inputs: { name: string; source: Source }[];
  value: Expr;
}

export interface Binding {
  message: number;
  payload: Mapping[];
}

export interface Reply {
  statuses: { start: number; end: number }[];
  conditions: Mapping[];
  session: Mapping | null;
  meaning: "undo" | { message: Binding };
}

export interface Exchange {
  callee: number;
  endpoint: { grpc: { path: string; streams_requests: boolean; streams_replies: boolean } };
  conditions: Mapping[];
  session: Mapping | null;
  retry: Mapping | null;
  request: Binding | null;
  replies: Reply[];
}

export interface Ir {
  protocol: string;
  outline?: unknown;
  monitor: Monitor;
  wires: { format: unknown; lenient?: boolean; exchanges: Exchange[] }[];
}

/** An item that the compiler has made sure of. */
export function at<T>(items: readonly T[], index: number): T {
  const item = items[index];
  if (item === undefined) throw new RangeError("the session IR is damaged");
  return item;
}
