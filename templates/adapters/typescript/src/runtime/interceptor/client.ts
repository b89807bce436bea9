// Stands between a program's call and the network.

import { Metadata, status } from "@grpc/grpc-js";
import type { InterceptingListener, NextCall, StatusObject } from "@grpc/grpc-js";

import { emptySuccess, Turns } from "./call.js";
import type { WatchedCall } from "./call.js";

type Call = ReturnType<NextCall>;
type Context = Parameters<Call["sendMessageWithContext"]>[0];

export class ClientCall implements Call {
  readonly #outgoing = new Turns();
  readonly #incoming = new Turns();
  #watched: WatchedCall | undefined;
  #listener: Partial<InterceptingListener> = {};
  /** A single request is judged before the call starts, so the server never hears of a bad one. */
  #start: (() => void) | undefined;
  #wantsMessage = false;
  #isOver = false;

  constructor(
    private readonly next: Call,
    private readonly watch: (head: Metadata) => WatchedCall,
  ) {}

  start(head: Metadata, listener: Partial<InterceptingListener> = {}): void {
    const watched = (this.#watched = this.watch(head));
    const { requestStream, responseStream } = watched.method;
    const isUnary = !requestStream && !responseStream;
    let [replyHead, reply] = [new Metadata(), undefined as unknown];
    this.#listener = listener;
    this.#start = () => {
      this.#start = undefined;
      this.next.start(head, {
        onReceiveMetadata: (metadata) => listener.onReceiveMetadata?.((replyHead = metadata)),
        onReceiveMessage: (message: unknown) => {
          this.#incoming.take(async () => {
            // A call with one reply gets null in its place if it fails.
            if (isUnary || message === null) {
              reply = message ?? undefined;
              return;
            }
            const fate = await watched.streamedReply(replyHead, message);
            if (fate === "pass") listener.onReceiveMessage?.(message);
            else if (fate === "drop") this.next.startRead();
            else this.#finish(fate);
          });
        },
        onReceiveStatus: (ending) => {
          this.#incoming.take(async () => {
            const fate = await watched.end(replyHead, reply, ending);
            if (typeof fate === "string" && reply !== undefined) listener.onReceiveMessage?.(reply);
            this.#finish(typeof fate === "string" ? ending : fate);
          });
        },
      });
      if (this.#wantsMessage) this.next.startRead();
    };
    if (requestStream) this.#start();
  }

  sendMessageWithContext(context: Context, message: unknown): void {
    this.#outgoing.take(async () => {
      const fate = (await this.#watched?.request(message)) ?? "drop";
      if (fate === "pass" && !this.#isOver) {
        this.#start?.();
        this.next.sendMessageWithContext(context, message);
        return;
      }
      context.callback?.();
      if (typeof fate !== "string") {
        this.#finish(fate);
      } else if (this.#start && !this.#isOver) {
        const method = this.#watched?.method;
        if (method && !method.responseStream)
          this.#listener.onReceiveMessage?.(method.responseDeserialize(Buffer.alloc(0)));
        this.#finish(emptySuccess());
      }
    });
  }

  sendMessage(message: unknown): void {
    this.sendMessageWithContext({}, message);
  }

  startRead(): void {
    if (this.#start) this.#wantsMessage = true;
    else this.next.startRead();
  }

  halfClose(): void {
    this.#outgoing.take(() => {
      if (!this.#isOver) this.next.halfClose();
    });
  }

  cancelWithStatus(code: status, details: string): void {
    // As in grpc-js, the status comes later than the cancellation.
    process.nextTick(() => {
      this.#finish({ code, details, metadata: new Metadata() });
    });
  }

  getPeer(): string {
    return this.next.getPeer();
  }

  getAuthContext(): ReturnType<Call["getAuthContext"]> {
    return this.next.getAuthContext();
  }

  #finish(ending: StatusObject): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#watched?.cancel();
    this.next.cancelWithStatus(status.CANCELLED, ending.details);
    this.#listener.onReceiveStatus?.(ending);
  }
}
