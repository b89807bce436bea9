// What the proxy sends to the page. `../views.rs` writes it.

export interface Machine {
  edition: string;
  protocol: string;
  role: string;
  mode: string;
  initial: number;
  anytime: number[];
  states: State[];
}

export interface State {
  final: boolean;
  starts: number[];
  forks: number[];
  expiry: string | null;
  edges: Edge[];
}

export interface Edge {
  to: number;
  label: string;
  peer: string;
  sends: boolean;
  checks: { text: string; source: string }[];
}

export interface Now {
  edition: string;
  draining: boolean;
  totals: [name: string, count: number][];
  /** By state, and then by edge. */
  edges: number[][];
  /** Newest first, as are the sessions. */
  violations: { number: number; record: Violation }[];
  sessions: { id: string; name: string; latest: Row }[];
}

export interface Violation {
  kind: string;
  session: string | null;
  blame: string;
  label: string;
  source: string;
  reason: string;
  at: number;
  trace_id?: string;
}

export interface Session {
  name: string | null;
  own: string;
  /** Earlier messages are left out. */
  is_cut: boolean;
  rows: Row[];
}

export interface Row {
  at: number;
  from: string;
  to: string;
  label: string;
  fate: "passed" | "unchecked" | "held" | "refused" | "over_limit" | "undone" | "in_doubt" | "missing" | null;
  waited: boolean;
  fault: string | null;
  violation: Violation | null;
}
