// Dials and accepts the session wire's streams, and sees each through its hellos.

import { lookup } from "node:dns/promises";
import { promisify } from "node:util";

import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import type { ChannelCredentials, ServerDuplexStream, StatusObject } from "@grpc/grpc-js";

import { MAX_KEY_BYTES } from "../monitor/retention.js";
import type { Link } from "./channel.js";
import { ownerOf } from "./identities.js";
import type { Identities } from "./identities.js";
import { clientFor, LINK } from "./rpc.js";
import type { Frame } from "./rpc.js";
import type { Host } from "./transport.js";

const FIRST_REDIAL_MS = 50;
const LONGEST_REDIAL_MS = 1000;
/** How long a peer gets to read the last frames. */
const LINGER_MS = 1000;

export interface Listener {
  /** A link has come or gone. */
  changed(): void;
  take(link: Link, frame: Frame): void;
  /** The address is not that role's. */
  turnedAway(role: string, address: string, reason: string): void;
}

interface Pipe {
  write(frame: Frame): unknown;
  fail(code: status, details: string): void;
  /** Who the other end is in this role. Undefined if it may not play it. */
  identify(role: string): { owner?: string } | undefined;
}

export class Streams {
  readonly links = new Set<Link>();
  readonly #dialled = new Set<string>();
  /** Each ends a stream, or stops one from being dialled. */
  readonly #endings = new Set<() => void>();
  #server: Server | undefined;
  #closed = false;

  constructor(
    private readonly host: Host,
    private readonly endpoint: string,
    private readonly listener: Listener,
  ) {}

  /** Returns the address, with its real port. */
  async listen(address: string, tls: ServerCredentials | undefined, identities: Identities): Promise<string> {
    const areTied = Object.keys(identities).length > 0;
    const needsCertificates = areTied || !(await isLoopback(address));
    if (needsCertificates && !tls) {
      const cause = areTied ? "has `identities`" : "is beyond loopback";
      throw new RangeError(`${address} ${cause}, so it needs \`serverCredentials\``);
    }
    const credentials = tls ?? ServerCredentials.createInsecure();
    const server = (this.#server = new Server());
    const link = (call: ServerDuplexStream<Frame, Frame>): void => {
      const end = (): void => {
        stream.end();
        this.#endings.delete(end);
        call.end();
      };
      const fail = (code: status, details: string): void => void call.emit("error", { code, details });
      const identify: Pipe["identify"] = (role) => {
        const certificate = call.getAuthContext().sslPeerCertificate;
        if (!certificate) return needsCertificates ? undefined : {};
        const owner = ownerOf(certificate, role, identities);
        return owner === undefined ? undefined : { owner };
      };
      const stream = this.#follow({ write: (frame) => call.write(frame), fail, identify });
      this.#endings.add(end);
      call.on("data", stream.take).on("end", end).on("cancelled", end).on("close", end);
    };
    server.addService({ link: LINK }, { link });
    const port = await promisify(server.bindAsync.bind(server))(address, credentials);
    return (tls ? "https://" : "") + address.replace(/:\d+$/, `:${String(port)}`);
  }

  /** Keeps a stream to the address for as long as it `isWanted`. */
  dial(role: string, address: string, tls: ChannelCredentials | undefined, isWanted: () => boolean): void {
    const name = `${role} ${address}`;
    if (this.#dialled.has(name) || this.#closed) return;
    this.#dialled.add(name);
    const client = clientFor(address, tls);
    let pause = FIRST_REDIAL_MS;
    const attempt = (): void => {
      const call = client.makeBidiStreamRequest(LINK.path, LINK.requestSerialize, LINK.responseDeserialize);
      const fail = (_: status, details: string): void => {
        this.listener.turnedAway(role, address, details);
        call.cancel();
      };
      const stream = this.#follow(
        { write: (frame) => call.write(frame), fail, identify: () => ({}) },
        { role, address },
      );
      let timer: NodeJS.Timeout | undefined;
      const hangUp = (): void => {
        clearTimeout(timer);
        call.end();
        client.close();
        setTimeout(call.cancel.bind(call), stream.end() ? LINGER_MS : 0).unref();
      };
      const redial = (): void => {
        this.#endings.delete(hangUp);
        if (isWanted()) attempt();
        else if (this.#dialled.delete(name)) client.close();
      };
      this.#endings.add(hangUp);
      // The status says all that an error does.
      call.on("data", stream.take).on("error", () => undefined);
      call.on("status", ({ code, details }: StatusObject) => {
        pause = stream.end() ? FIRST_REDIAL_MS : Math.min(2 * pause, LONGEST_REDIAL_MS);
        if (code === status.FAILED_PRECONDITION || code === status.UNIMPLEMENTED)
          this.listener.turnedAway(role, address, details);
        if (!this.#closed) timer = setTimeout(redial, pause);
      });
      call.write(this.#hello(role));
    };
    attempt();
  }

  async close(): Promise<void> {
    this.#closed = true;
    for (const end of this.#endings) end();
    const server = this.#server;
    if (!server) return;
    const force = setTimeout(server.forceShutdown.bind(server), LINGER_MS);
    await promisify(server.tryShutdown.bind(server))();
    clearTimeout(force);
  }

  #hello(to: string): Frame {
    return { hello: { protocol: this.host.protocol, from: this.host.role, to, endpoint: this.endpoint } };
  }

  /** `end` says whether the stream had become a link. */
  #follow(
    pipe: Pipe,
    dialled?: { role: string; address: string },
  ): { take: (frame: Frame) => void; end: () => boolean } {
    const { protocol, role, peers } = this.host;
    let link: Link | undefined;
    let isOver = false;
    const end = (): boolean => {
      isOver = true;
      if (link && this.links.delete(link) && !this.#closed) this.listener.changed();
      return link !== undefined;
    };
    const fail = (code: status, details: string): void => {
      end();
      pipe.fail(code, details);
    };
    const take = (frame: Frame): void => {
      const { hello, envelope, receipt } = frame;
      if (isOver || !(hello ?? envelope ?? receipt)) return;
      if (link && !hello) {
        const fault = envelope && faultOf(envelope, link.role, role);
        if (fault) fail(status.INVALID_ARGUMENT, fault);
        else this.listener.take(link, frame);
      } else if (link || !hello?.endpoint || Buffer.byteLength(hello.endpoint) > 128) {
        fail(status.INVALID_ARGUMENT, "a stream begins with one hello, whose endpoint has 1 to 128 bytes");
      } else if (
        hello.protocol !== protocol ||
        hello.to !== role ||
        !(dialled ? [dialled.role] : peers).includes(hello.from)
      ) {
        fail(
          status.FAILED_PRECONDITION,
          `this is ${role} of ${protocol}, which talks to ${dialled?.role ?? peers.join(", ")}`,
        );
      } else {
        const identity = pipe.identify(hello.from);
        if (!identity) {
          fail(status.PERMISSION_DENIED, `this client has no certificate that may play ${hello.from}`);
          return;
        }
        if (!dialled) pipe.write(this.#hello(hello.from));
        const write = (next: Frame): unknown => isOver || pipe.write(next);
        link = { role: hello.from, endpoint: hello.endpoint, address: dialled?.address, owner: identity.owner, write };
        this.links.add(link);
        this.listener.changed();
      }
    };
    return { take, end };
  }
}

function faultOf(envelope: NonNullable<Frame["envelope"]>, from: string, to: string): string | undefined {
  const { session, sequence, run } = envelope;
  if (envelope.from !== from || envelope.to !== to) return "an envelope's roles differ from the hello's";
  if (!session || Buffer.byteLength(session) > MAX_KEY_BYTES)
    return `a session's id has 1 to ${String(MAX_KEY_BYTES)} bytes`;
  const inRange = sequence >= 1 && Number.isSafeInteger(sequence) && Number.isSafeInteger(run);
  return inRange ? undefined : "an envelope's sequence or run is out of range";
}

async function isLoopback(address: string): Promise<boolean> {
  const host = address.replace(/:\d+$/, "").replace(/^\[(.*)\]$/, "$1");
  const found = await lookup(host || "0.0.0.0", { all: true });
  return found.every((it) => it.address === "::1" || it.address.startsWith("127."));
}
