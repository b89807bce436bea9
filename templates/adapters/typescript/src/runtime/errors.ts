import type { ViolationKind } from "./ir.js";

/** Any reason why a session cannot go on as asked. */
export class SessionError extends Error {
  override readonly name: string = this.constructor.name;
}

export interface ViolationFacts {
  kind: ViolationKind;
  blame: string;
  label: string;
  expected: readonly string[];
  source: string;
  reason: string;
}

/** A message broke the protocol, or did not come in time. It names fields, and never values. */
export class Violation extends SessionError implements ViolationFacts {
  readonly kind: ViolationKind;
  /** The role at fault. */
  readonly blame: string;
  /** The message at fault, or the one that never came. */
  readonly label: string;
  /** The labels that the session could have taken. */
  readonly expected: readonly string[];
  /** The failing clause's line, as `travel.scr:15`. */
  readonly source: string;

  constructor(facts: ViolationFacts) {
    super(facts.reason);
    this.kind = facts.kind;
    this.blame = facts.blame;
    this.label = facts.label;
    this.expected = facts.expected;
    this.source = facts.source;
  }

  get reason(): string {
    return this.message;
  }
}

/** A message was refused at a limit, through nobody's fault. */
export class LimitReached extends SessionError {
  constructor(
    readonly limit: string,
    description: string,
  ) {
    super(`the session has reached the limit ${description}`);
  }
}

/** The session is over, because a role gave up or broke a rule that aborts it. */
export class Aborted extends SessionError {
  constructor(
    readonly blame: string,
    readonly reason: string,
  ) {
    super(`the session was aborted, and ${blame} is to blame: ${reason}`);
  }
}

/** A message failed for a reason that is no violation. */
export class DeliveryError extends SessionError {
  constructor(
    reason: string,
    /** A gRPC status. */
    readonly code: number,
    /** The same message may pass if it is sent again. */
    readonly retryable = false,
    /** The message may have had its effect. */
    readonly indefinite = false,
  ) {
    super(reason);
  }
}

/** What the program waits for can no longer come. */
export class SessionEnded extends SessionError {}

/** A state was used a second time. */
export class StateReused extends SessionError {}
