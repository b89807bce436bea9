// The two sequences between this role and one peer in one session. They keep order across streams,
// with nothing lost or delivered twice.

import type { Envelope, Frame } from "./rpc.js";
import type { Letter, Receipt, Respond, WireRefusal } from "./transport.js";

/** Envelopes that may lack a final receipt, and likewise the refusals that are remembered. */
const WINDOW = 64;

/** A stream on which both ends have said hello. */
export interface Link {
  role: string;
  endpoint: string;
  /** Present if this end dialled. */
  address: string | undefined;
  /** Who it has proved to be, if it dialled in with a certificate. */
  owner: string | undefined;
  write(frame: Frame): void;
}

interface Kept {
  envelope: Envelope;
  respond: Respond;
  /** Where it was last sent. */
  link?: Link;
}

export class Channel {
  /** The peer's end, once an envelope has gone to it or come from it. */
  endpoint: string | undefined;
  #owner: string | undefined;
  #kept: Kept[] = [];
  #sent = 0;
  #highest = 0;
  /** The envelopes that have no final receipt, with the streams that have brought them. */
  readonly #undecided = new Map<number, { links: Set<Link>; held: boolean }>();
  readonly #refusals = new Map<number, Receipt>();

  constructor(
    readonly session: string,
    readonly role: string,
  ) {}

  get isIdle(): boolean {
    return this.#kept.length === 0;
  }

  /** Whether it keeps more than a `close`. */
  get hasMessage(): boolean {
    return this.#kept.some(({ envelope }) => !envelope.close);
  }

  /** The stream that the kept envelopes were last sent on. */
  get link(): Link | undefined {
    return this.#kept[0]?.link;
  }

  /** Anybody can name an endpoint, so owners must agree too. */
  isBoundTo({ endpoint, owner }: Link): boolean {
    return this.endpoint === endpoint && (this.#owner ?? owner) === (owner ?? this.#owner);
  }

  /** False if it is another's. */
  #bind(link: Link): boolean {
    this.endpoint ??= link.endpoint;
    if (this.isBoundTo(link)) this.#owner ??= link.owner;
    return this.isBoundTo(link);
  }

  add(letter: Letter, peers: Record<string, string>, respond: Respond): void {
    this.#kept.push({ envelope: { ...letter, peers, sequence: ++this.#sent }, respond });
  }

  flush(link: Link): void {
    this.#bind(link);
    for (const kept of this.#kept.slice(0, WINDOW).filter((it) => it.link !== link)) {
      kept.link = link;
      link.write({ envelope: kept.envelope });
    }
  }

  dropUnsent(): void {
    this.#kept = this.#kept.filter(({ link }) => link);
  }

  fail(refusal: WireRefusal): void {
    for (const { link, respond } of this.#kept.splice(0))
      respond({ refusal: { ...refusal, indefinite: link !== undefined } });
  }

  takeReceipt(sequence: number, receipt: Receipt): void {
    const kept = this.#kept.find(({ envelope }) => envelope.sequence === sequence);
    if (!receipt.held) this.#kept = this.#kept.filter((other) => other !== kept);
    kept?.respond(receipt);
  }

  takeEnvelope(envelope: Envelope, link: Link, deliver: (respond: Respond) => void): void {
    const { session, sequence } = envelope;
    const tell = (to: Link, receipt: Receipt): void => {
      to.write({ receipt: { ...receipt, session, sequence } });
    };
    const undecided = this.#undecided.get(sequence);
    if (!this.#bind(link)) {
      tell(link, { refusal: { code: 6, reason: `another ${this.role} has a session with this id` } });
    } else if (undecided) {
      undecided.links.add(link);
      if (undecided.held) tell(link, { held: true });
    } else if (sequence <= this.#highest) {
      tell(link, this.#refusals.get(sequence) ?? {});
    } else {
      this.#highest = sequence;
      const fresh = { links: new Set([link]), held: false };
      this.#undecided.set(sequence, fresh);
      deliver((receipt) => {
        if (receipt.held) fresh.held = true;
        else this.#undecided.delete(sequence);
        if (receipt.refusal) this.#refusals.set(sequence, receipt);
        for (const old of [...this.#refusals.keys()].slice(0, -WINDOW)) this.#refusals.delete(old);
        for (const each of fresh.links) tell(each, receipt);
      });
    }
  }
}
