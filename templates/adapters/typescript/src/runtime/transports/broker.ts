import { status } from "@grpc/grpc-js";
import type { Client, MethodDefinition } from "@grpc/grpc-js";

import { DeliveryError } from "../errors.js";
import { JOIN, REGISTER, WITHDRAW } from "./rpc.js";
import type { Joined, Offer } from "./rpc.js";

/** A broker that takes longer counts as down. */
const PATIENCE_MS = 3000;
const RETRY_MS = 500;

/** A role's dealings with its broker. */
export class Broker {
  #renewal: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    private readonly client: Client,
    private readonly offer: Offer,
  ) {}

  /** Offers the role, and keeps the offer alive. Only the first failure is an error. */
  async register(): Promise<void> {
    const { ttlMs } = await this.#call(REGISTER, this.offer);
    this.#renewAfter(Math.max(ttlMs, 100) / 3);
  }

  join(session: string): Promise<Joined> {
    return this.#call(JOIN, { party: this.offer, session });
  }

  /** After a pause, gives the session's addresses, or none if the broker fails. */
  joinLater(session: string, then: (peers: Joined["peers"]) => void): void {
    const ask = async (): Promise<void> => {
      if (this.#closed) return;
      const { peers } = await this.join(session).catch(() => ({ peers: {} }));
      then(peers);
    };
    setTimeout(() => void ask(), RETRY_MS).unref();
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#renewal);
    // If this fails, the offer expires by itself.
    if (this.#renewal) await this.#call(WITHDRAW, this.offer).catch(() => undefined);
    this.client.close();
  }

  #renewAfter(milliseconds: number): void {
    if (this.#closed) return;
    this.#renewal = setTimeout(() => {
      this.register().catch(() => {
        this.#renewAfter(RETRY_MS);
      });
    }, milliseconds);
  }

  #call<In, Out>(method: MethodDefinition<In, Out>, input: In): Promise<Out> {
    return new Promise((resolve, reject) => {
      const options = { deadline: Date.now() + PATIENCE_MS };
      this.client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        input,
        options,
        (error, output) => {
          if (!error) {
            resolve(output as Out);
            return;
          }
          const isDown = error.code === status.UNAVAILABLE || error.code === status.DEADLINE_EXCEEDED;
          reject(
            new DeliveryError(
              `the broker ${isDown ? "cannot be reached" : "refuses"}: ${error.details}`,
              error.code,
              isDown,
            ),
          );
        },
      );
    });
  }
}
