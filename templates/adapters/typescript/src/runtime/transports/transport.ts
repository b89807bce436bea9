// What carries messages between roles. It is all interfaces, so the packages of several roles can
// share one network.

import type { Clock } from "../clock.js";

export interface Letter {
  session: string;
  run: number;
  from: string;
  to: string;
  label: string;
  /** A JSON object. */
  payload: string;
  /** If present, there is no message. With a `blame`, the session is aborted. */
  close?: { blame: string; reason: string } | null;
}

/** With a `kind` it is a violation. Any other failure has a gRPC status in `code`. */
export interface WireRefusal {
  kind?: string;
  blame?: string;
  expected?: readonly string[];
  reason: string;
  source?: string;
  retryable?: boolean;
  indefinite?: boolean;
  aborted?: boolean;
  code?: number;
}

/** With neither member, the letter is acknowledged. After `held`, a final receipt follows. */
export interface Receipt {
  held?: boolean;
  refusal?: WireRefusal | null;
}

export type Respond = (receipt: Receipt) => void;

/** The role that a transport works for. */
export interface Host {
  protocol: string;
  role: string;
  /** The roles that it exchanges messages with. */
  peers: string[];
  /** The whole protocol as JSON, for a broker. */
  outline: string;
  /** Takes each letter once, in its sender's order. */
  deliver(letter: Letter, respond: Respond): void;
}

export interface Transport {
  readonly clock: Clock;
  open(host: Host): Promise<void>;
  /** Readies a session that this role starts, and gives its id. */
  begin(session: string | undefined): Promise<string>;
  send(letter: Letter, respond: Respond): void;
  /** Drops the session's letters that have not been sent. */
  cancel(session: string): void;
  /** Drops all that is kept for the session. */
  forget(session: string): void;
  close(): Promise<void>;
}
