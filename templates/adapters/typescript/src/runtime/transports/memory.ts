import { TestClock } from "../clock.js";
import type { Host, Letter, Respond, Transport } from "./transport.js";

/** Joins the roles of a protocol inside one process, on a clock that moves only when told. */
export class MemoryNetwork {
  readonly #hosts = new Map<string, Host>();
  /** Letters to roles that have not connected. */
  #waiting: [Letter, Respond][] = [];
  #sessions = 0;

  constructor(readonly clock = new TestClock()) {}

  /** For one role. */
  transport(): Transport {
    let role = "";
    const cancel = (session: string): void => {
      this.#waiting = this.#waiting.filter(([letter]) => letter.session !== session || letter.from !== role);
    };
    return {
      clock: this.clock,
      open: (host) => {
        if (this.#hosts.has(host.role)) return Promise.reject(new Error(`${host.role} is on this network already`));
        role = host.role;
        this.#hosts.set(role, host);
        this.#deliverSoon();
        return Promise.resolve();
      },
      begin: (session) => Promise.resolve(session ?? `session-${String(++this.#sessions)}`),
      send: (letter, respond) => {
        this.#waiting.push([letter, respond]);
        this.#deliverSoon();
      },
      cancel,
      forget: cancel,
      close: () => Promise.resolve(void this.#hosts.delete(role)),
    };
  }

  /** Never at once, since a session must finish one step before it takes the next. */
  #deliverSoon(): void {
    queueMicrotask(() => {
      const letters = this.#waiting;
      this.#waiting = letters.filter(([letter]) => !this.#hosts.has(letter.to));
      for (const [letter, respond] of letters) {
        this.#hosts.get(letter.to)?.deliver(letter, (receipt) => {
          queueMicrotask(() => {
            respond(receipt);
          });
        });
      }
    });
  }
}
