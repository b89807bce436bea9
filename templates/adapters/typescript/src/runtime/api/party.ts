import { LimitReached, SessionEnded, Violation } from "../errors.js";
import type { Ir } from "../ir.js";
import { Machine } from "../monitor/machine.js";
import { MAX_KEY_BYTES, MAX_SESSIONS } from "../monitor/retention.js";
import type { Letter, Respond, Transport } from "../transports/transport.js";
import { stringify } from "../values/json.js";
import { Conversation } from "./conversation.js";
import type { Surroundings } from "./conversation.js";
import { toWire } from "./letters.js";
import { firstPlace } from "./states.js";
import type { Later, State, StateType } from "./states.js";

export interface PartyOptions {
  /** Hears of every violation that this role's monitor finds. A peer's bad message throws nowhere else. */
  onViolation?: (violation: Violation, sessionId: string) => void;
  /** Hears of what a handler of `serve` throws. By default it is printed. */
  onError?: (error: unknown, sessionId: string) => void;
}

/** One role, connected to its peers. Its sessions begin at `First` and end at `Last`. */
export class Party<First extends State, Last> {
  readonly #around: Surroundings;
  readonly #sessions = new Map<string, Conversation>();
  /** The sessions that peers have started, and the calls of `accept` that wait for one. */
  readonly #unclaimed = new Set<Conversation>();
  readonly #accepting: ((conversation: Conversation | undefined) => void)[] = [];
  #closing: Promise<void> | undefined;

  private constructor(
    machine: Machine,
    transport: Transport,
    private readonly Initial: StateType<First>,
    private readonly options: PartyOptions,
  ) {
    const { role, messages } = machine.monitor;
    this.#around = {
      machine,
      transport,
      peers: [...new Set(messages.map(({ from, to }) => machine.roleName(from === role ? to : from)))],
      report: (violation, session) => {
        // Not within the step, since the callback may use the session.
        queueMicrotask(() => options.onViolation?.(violation, session));
      },
      forget: (conversation) => {
        this.#forget(conversation);
      },
    };
  }

  static async connect<First extends State, Last>(
    ir: Ir,
    Initial: StateType<First>,
    transport: Transport,
    options: PartyOptions,
  ): Promise<Party<First, Last>> {
    const party = new Party<First, Last>(new Machine(ir.monitor), transport, Initial, options);
    const { machine, peers } = party.#around;
    try {
      await transport.open({
        protocol: ir.protocol,
        role: machine.role,
        peers,
        outline: stringify(ir.outline),
        deliver: party.#deliver,
      });
    } catch (error) {
      await party.close();
      throw error;
    }
    return party;
  }

  /** Starts a session. Two roles that both send first start theirs with the same id. */
  async start(sessionId?: string): Promise<First> {
    if (sessionId === "" || Buffer.byteLength(sessionId ?? "") > MAX_KEY_BYTES) {
      throw new RangeError(`a session's id has 1 to ${String(MAX_KEY_BYTES)} bytes`);
    }
    const id = await this.#around.transport.begin(sessionId);
    if (this.#closing) throw new SessionEnded("the party is closed");
    const known = this.#sessions.get(id);
    if (known?.isKnown && !this.#unclaimed.delete(known))
      throw new RangeError("a session with this id has been started already");
    const conversation = known?.isKnown ? known : this.#open(id);
    if (conversation instanceof LimitReached) throw conversation;
    conversation.isKnown = true;
    return new this.Initial(firstPlace(conversation));
  }

  /** The next session that a peer starts. */
  async accept(): Promise<First> {
    const conversation = await this.#next();
    if (!conversation) throw new SessionEnded("the party is closed");
    return new this.Initial(firstPlace(conversation));
  }

  /** Starts a session and plays it to its end. If `play` throws, the session is aborted. */
  async run(play: (first: First) => Later<Last>, sessionId?: string): Promise<Last> {
    return playOut(await this.start(sessionId), play);
  }

  /** Plays every session that peers start, side by side, until `close`. One whose `play` throws is aborted. */
  async serve(play: (first: First) => Later<Last>): Promise<void> {
    const print = (error: unknown, id: string): void => {
      if (!this.#closing) console.error("session %j failed:", id, error);
    };
    const { onError = print } = this.options;
    for (let conversation; (conversation = await this.#next()); ) {
      const first = new this.Initial(firstPlace(conversation));
      playOut(first, play).catch((error: unknown) => {
        onError(error, first.sessionId);
      });
    }
  }

  /** Ends all waiting, gives the last messages a few seconds to arrive, and lets the process exit. */
  close(): Promise<void> {
    for (const conversation of this.#sessions.values()) conversation.close("the party is closed");
    for (const resolve of this.#accepting.splice(0)) resolve(undefined);
    return (this.#closing ??= this.#around.transport.close());
  }

  #next(): Promise<Conversation | undefined> {
    if (this.#closing) return Promise.resolve(undefined);
    const [oldest] = this.#unclaimed;
    if (!oldest) return new Promise((resolve) => this.#accepting.push(resolve));
    this.#unclaimed.delete(oldest);
    return Promise.resolve(oldest);
  }

  #open(id: string): Conversation | LimitReached {
    this.#sessions.get(id)?.close("the session has been replaced");
    for (const old of this.#sessions.values()) {
      if (this.#sessions.size < MAX_SESSIONS) break;
      if (!old.isKnown || (old.hasEnded && !this.#unclaimed.has(old))) this.#forget(old);
    }
    if (this.#sessions.size >= MAX_SESSIONS) return new LimitReached("sessions", `of ${String(MAX_SESSIONS)} sessions`);
    const conversation = new Conversation(id, this.#around);
    this.#sessions.set(id, conversation);
    return conversation;
  }

  #forget(conversation: Conversation): void {
    conversation.close("the session was idle for too long");
    this.#sessions.delete(conversation.id);
    this.#unclaimed.delete(conversation);
    this.#around.transport.forget(conversation.id);
  }

  readonly #deliver = (letter: Letter, respond: Respond): void => {
    if (this.#closing) {
      respond(letter.close ? {} : { refusal: { reason: `${letter.to} is shutting down`, code: 14, retryable: true } });
      return;
    }
    // A session whose messages have all been refused starts afresh with the next.
    const known = this.#sessions.get(letter.session);
    const conversation = known && (known.isKnown || known.hasEnded) ? known : this.#open(letter.session);
    if (conversation instanceof LimitReached) {
      respond({ refusal: toWire(conversation, false) });
      this.#around.transport.forget(letter.session);
    } else if (conversation.deliver(letter, respond) && !conversation.isKnown) {
      conversation.isKnown = true;
      const waiting = this.#accepting.shift();
      if (waiting) waiting(conversation);
      else this.#unclaimed.add(conversation);
    }
  };
}

async function playOut<First extends State, Last>(first: First, play: (first: First) => Later<Last>): Promise<Last> {
  try {
    return await play(first);
  } catch (error) {
    // Any other error's text is the program's own business, and may hold secrets.
    first.abort(error instanceof Violation ? error : "its program has failed");
    throw error;
  }
}
