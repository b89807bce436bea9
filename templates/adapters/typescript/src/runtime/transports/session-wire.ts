import { randomUUID } from "node:crypto";

import { status } from "@grpc/grpc-js";
import type { ChannelCredentials, ServerCredentials } from "@grpc/grpc-js";

import { systemClock } from "../clock.js";
import { Broker } from "./broker.js";
import { Channel } from "./channel.js";
import type { Link } from "./channel.js";
import type { Identities } from "./identities.js";
import { clientFor } from "./rpc.js";
import type { Frame } from "./rpc.js";
import { Streams } from "./streams.js";
import type { Host, Letter, Respond, Transport } from "./transport.js";

/** How long `close` waits for the receipts that are still due. */
const DRAIN_MS = 5000;

/** An address is `HOST:PORT` or `https://HOST[:PORT]`. */
export interface SessionWireOptions {
  /** The addresses of the peers that this role dials, by role. The others must dial in. */
  peers?: Record<string, string> | undefined;
  /** Where peers dial in, as `HOST:PORT`. Port 0 picks a free one. */
  listen?: string | undefined;
  /** The address of a broker, which finds the peers that `peers` lacks. */
  broker?: string | undefined;
  /** The address that the broker gives out for this role, if that is not `listen`. */
  advertise?: string | undefined;
  /** For `https://` addresses. By default they are verified against Node's roots. */
  channelCredentials?: ChannelCredentials | undefined;
  /** For `listen`, which without them has no TLS and must be on loopback. */
  serverCredentials?: ServerCredentials | undefined;
  /** For each role, the DNS names or SPIFFE ids of which a certificate that dials in needs one. */
  identities?: Identities | undefined;
}

interface Kept {
  /** What a broker gave for the session. */
  addresses: Record<string, string>;
  channels: Map<string, Channel>;
  /** The broker is being asked for a role that nobody offered. */
  isAsking?: boolean;
}

/** Talks to other adapters and to proxies, over sessc's session wire. */
export class SessionWire implements Transport {
  readonly clock = systemClock;
  /** Where this role listens, once it is connected. */
  address: string | undefined;
  readonly #sessions = new Map<string, Kept>();
  /** The channels that keep envelopes. */
  readonly #busy = new Set<Channel>();
  #streams: Streams | undefined;
  #broker: Broker | undefined;
  #drained: (() => void) | undefined;

  constructor(private readonly options: SessionWireOptions) {}

  async open(host: Host): Promise<void> {
    const { peers = {}, listen, broker, advertise, channelCredentials, serverCredentials } = this.options;
    const stranger = Object.keys(peers).find((role) => !host.peers.includes(role));
    if (stranger !== undefined)
      throw new RangeError(`${stranger} is no peer of ${host.role}, which talks to ${host.peers.join(", ")}`);
    if (this.#streams) throw new Error("a SessionWire serves one role, once");
    const endpoint = randomUUID();
    const streams = (this.#streams = new Streams(host, endpoint, {
      changed: () => {
        for (const channel of this.#busy) this.#pump(channel);
      },
      take: (link, frame) => {
        this.#take(host, link, frame);
      },
      turnedAway: (role, address, cause) => {
        for (const channel of [...this.#busy].filter((it) => it.role === role && this.#addressOf(it) === address)) {
          channel.fail({ code: status.FAILED_PRECONDITION, reason: `${address} is not ${role}: ${cause}` });
          this.#pump(channel);
        }
      },
    }));
    if (listen !== undefined)
      this.address = await streams.listen(listen, serverCredentials, this.options.identities ?? {});
    if (broker !== undefined) {
      const address = advertise ?? this.address ?? "";
      if (/^(https:\/\/)?(0\.0\.0\.0|\[::\]):/.test(address))
        throw new RangeError(`peers cannot dial ${address}: set \`advertise\``);
      const { protocol, role, outline } = host;
      this.#broker = new Broker(clientFor(broker, channelCredentials), { protocol, role, endpoint, address, outline });
      await this.#broker.register();
    }
    for (const [role, address] of Object.entries(peers)) streams.dial(role, address, channelCredentials, () => true);
  }

  async begin(session: string | undefined): Promise<string> {
    if (!this.#broker) return session ?? randomUUID();
    const { id, peers } = await this.#broker.join(session ?? "");
    this.#kept(id).addresses = peers;
    return id;
  }

  send(letter: Letter, respond: Respond): void {
    const channel = this.#channel(letter.session, letter.to);
    channel.add(letter, this.#kept(letter.session).addresses, respond);
    this.#pump(channel);
  }

  cancel(session: string): void {
    for (const channel of this.#sessions.get(session)?.channels.values() ?? []) {
      channel.dropUnsent();
      this.#pump(channel);
    }
  }

  forget(session: string): void {
    for (const channel of this.#sessions.get(session)?.channels.values() ?? []) this.#busy.delete(channel);
    this.#sessions.delete(session);
  }

  async close(): Promise<void> {
    await this.#broker?.close();
    if (this.#busy.size > 0) {
      let timer;
      await new Promise<void>((resolve) => (timer = setTimeout((this.#drained = resolve), DRAIN_MS)));
      clearTimeout(timer);
    }
    await this.#streams?.close();
  }

  #kept(session: string): Kept {
    const kept: Kept = this.#sessions.get(session) ?? { addresses: {}, channels: new Map() };
    this.#sessions.set(session, kept);
    return kept;
  }

  #channel(session: string, role: string): Channel {
    const { channels } = this.#kept(session);
    const channel = channels.get(role) ?? new Channel(session, role);
    channels.set(role, channel);
    return channel;
  }

  #addressOf({ session, role }: Channel): string | undefined {
    const tables = [this.options.peers, this.#sessions.get(session)?.addresses];
    return tables.find((table) => table && Object.hasOwn(table, role))?.[role];
  }

  #take(host: Host, link: Link, { envelope, receipt }: Frame): void {
    if (envelope) {
      const kept = this.#kept(envelope.session);
      if (this.#broker) kept.addresses = { ...envelope.peers, ...kept.addresses };
      this.#channel(envelope.session, link.role).takeEnvelope(envelope, link, (respond) => {
        host.deliver(envelope, respond);
      });
    }
    const channel = this.#sessions.get((envelope ?? receipt)?.session ?? "")?.channels.get(link.role);
    if (!channel?.isBoundTo(link)) return;
    if (receipt) channel.takeReceipt(receipt.sequence, receipt);
    this.#pump(channel);
  }

  /** Sends what the channel keeps, if a stream leads to its peer. */
  #pump(channel: Channel): void {
    const link = channel.isIdle ? undefined : this.#linkFor(channel);
    if (link) channel.flush(link);
    if (!channel.isIdle) this.#busy.add(channel);
    else if (this.#busy.delete(channel) && this.#busy.size === 0) this.#drained?.();
  }

  #askBrokerAgain(session: string): void {
    const kept = this.#kept(session);
    if (!this.#broker || kept.isAsking) return;
    kept.isAsking = true;
    this.#broker.joinLater(session, (peers) => {
      kept.isAsking = false;
      kept.addresses = { ...peers, ...kept.addresses };
      for (const channel of kept.channels.values()) if (this.#busy.has(channel)) this.#pump(channel);
    });
  }

  #linkFor(channel: Channel): Link | undefined {
    const { role, endpoint, link: current } = channel;
    if (current && this.#streams?.links.has(current)) return current;
    const links = [...(this.#streams?.links ?? [])].filter((link) => link.role === role);
    const bound = links.find((link) => channel.isBoundTo(link));
    const address = this.#addressOf(channel);
    if (bound) return bound;
    if (address === undefined) {
      if (endpoint === undefined && channel.hasMessage) this.#askBrokerAgain(channel.session);
      return endpoint === undefined && new Set(links.map((link) => link.endpoint)).size === 1 ? links[0] : undefined;
    }
    const isWanted = (): boolean => [...this.#sessions.values()].some(({ addresses }) => addresses[role] === address);
    this.#streams?.dial(role, address, this.options.channelCredentials, isWanted);
    const dialled = links.find((link) => link.address === address);
    if (!dialled || endpoint === undefined) return dialled;
    channel.fail({ code: status.UNAVAILABLE, reason: `${role} has restarted, and has lost the session` });
    return undefined;
  }
}
