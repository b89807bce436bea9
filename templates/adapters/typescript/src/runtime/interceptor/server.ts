// Stands between the network and a program's handler.

import { Metadata, ServerInterceptingCall } from "@grpc/grpc-js";
import type { ServerInterceptingCallInterface, StatusObject } from "@grpc/grpc-js";

import { emptySuccess, Turns } from "./call.js";
import type { WatchedCall } from "./call.js";

type Listener = Parameters<ServerInterceptingCallInterface["start"]>[0];
type Status = Parameters<ServerInterceptingCallInterface["sendStatus"]>[0];

export class ServerCall extends ServerInterceptingCall {
  readonly #incoming = new Turns();
  readonly #outgoing = new Turns();
  #watched: WatchedCall | undefined;
  #replyHead = new Metadata();
  /** A unary reply is judged together with its status. */
  #reply: unknown;
  #isOver = false;

  constructor(
    private readonly network: ServerInterceptingCallInterface,
    private readonly watch: (head: Metadata) => WatchedCall,
  ) {
    super(network);
  }

  override start(handler: Listener): void {
    this.network.start({
      onReceiveMetadata: (head) => {
        this.#watched = this.watch(head);
        handler.onReceiveMetadata(head);
      },
      onReceiveMessage: (message: unknown) => {
        this.#incoming.take(async () => {
          const fate = (await this.#watched?.request(message)) ?? "drop";
          const method = this.#watched?.method;
          if (fate === "pass") handler.onReceiveMessage(message);
          else if (fate !== "drop") this.#finish(fate);
          else if (!method || method.requestStream) this.network.startRead();
          else
            this.#finish(
              emptySuccess(),
              method.responseStream ? undefined : method.responseDeserialize(Buffer.alloc(0)),
            );
        });
      },
      onReceiveHalfClose: () => {
        this.#incoming.take(() => {
          if (!this.#isOver) handler.onReceiveHalfClose();
        });
      },
      onCancel: () => {
        this.#isOver = true;
        this.#watched?.cancel();
        handler.onCancel();
      },
    });
  }

  override sendMetadata(metadata: Metadata): void {
    this.network.sendMetadata((this.#replyHead = metadata));
  }

  override sendMessage(message: unknown, callback: () => void): void {
    this.#outgoing.take(async () => {
      const watched = this.#watched;
      if (!watched || !(watched.method.requestStream || watched.method.responseStream)) {
        this.#reply = message;
        callback();
        return;
      }
      const fate = await watched.streamedReply(this.#replyHead, message);
      if (fate === "pass") {
        this.network.sendMessage(message, callback);
        return;
      }
      if (fate !== "drop") this.#finish(fate);
      callback();
    });
  }

  override sendStatus({ code, details, metadata }: Status): void {
    const ending = { code, details, metadata: metadata ?? new Metadata() };
    this.#outgoing.take(async () => {
      const fate = (await this.#watched?.end(this.#replyHead, this.#reply, ending)) ?? "pass";
      if (typeof fate === "string") this.#finish(ending, this.#reply);
      else this.#finish(fate);
    });
  }

  #finish(ending: StatusObject, reply?: unknown): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#watched?.cancel();
    const sendStatus = (): void => {
      this.network.sendStatus(ending);
    };
    if (reply === undefined) sendStatus();
    else this.network.sendMessage(reply, sendStatus);
  }
}
