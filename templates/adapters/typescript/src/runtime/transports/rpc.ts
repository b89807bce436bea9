// sessc's two gRPC services, with the fields that this package uses.

import { Client, credentials } from "@grpc/grpc-js";
import type { ChannelCredentials, MethodDefinition } from "@grpc/grpc-js";
import protobuf from "protobufjs";

import type { Letter, Receipt } from "./transport.js";

const { root } = protobuf.parse(`
  syntax = "proto3";
  message Frame { oneof kind { Hello hello = 1; Envelope envelope = 2; Receipt receipt = 3; } }
  message Hello { string protocol = 1; string from = 2; string to = 3; string endpoint = 4; }
  message Envelope {
    string session = 1; uint64 run = 2; string from = 3; string to = 4; uint64 sequence = 5;
    string label = 6; string payload = 7; Close close = 8; map<string, string> peers = 9;
  }
  message Close { string blame = 1; string reason = 2; }
  message Receipt { string session = 1; uint64 sequence = 2; bool held = 3; Refusal refusal = 4; }
  message Refusal {
    string kind = 1; string blame = 2; repeated string expected = 3; string reason = 4; string source = 5;
    bool retryable = 6; bool indefinite = 7; bool aborted = 8; uint32 code = 9;
  }
  message Party { string protocol = 1; string role = 2; string endpoint = 3; string address = 4; string outline = 5; }
  message Lease { uint32 ttl_ms = 1; }
  message Withdrawn {}
  message JoinRequest { Party party = 1; string session = 2; }
  message Session { string id = 1; map<string, string> peers = 2; }
`);

export interface Hello {
  protocol: string;
  from: string;
  to: string;
  endpoint: string;
}

export interface Envelope extends Letter {
  sequence: number;
  peers: Record<string, string>;
}

export interface Frame {
  hello?: Hello;
  envelope?: Envelope;
  receipt?: Receipt & { session: string; sequence: number };
}

export interface Offer {
  protocol: string;
  role: string;
  endpoint: string;
  address: string;
  outline: string;
}

export interface Joined {
  id: string;
  peers: Record<string, string>;
}

function method<In extends object, Out extends object>(
  path: string,
  input: string,
  output: string,
): MethodDefinition<In, Out> {
  const encoder = (type: protobuf.Type) => (value: object) => Buffer.from(type.encode(value).finish());
  const decode = (type: protobuf.Type, bytes: Buffer): unknown =>
    type.toObject(type.decode(bytes), { longs: Number, defaults: true });
  const [request, response] = [root.lookupType(input), root.lookupType(output)];
  return {
    path: `/sessc.v1.${path}`,
    requestStream: input === "Frame",
    responseStream: input === "Frame",
    requestSerialize: encoder(request),
    responseSerialize: encoder(response),
    requestDeserialize: (bytes) => decode(request, bytes) as In,
    responseDeserialize: (bytes) => decode(response, bytes) as Out,
  };
}

export const LINK = method<Frame, Frame>("SessionWire/Link", "Frame", "Frame");
export const REGISTER = method<Offer, { ttlMs: number }>("Broker/Register", "Party", "Lease");
export const WITHDRAW = method<Offer, object>("Broker/Withdraw", "Party", "Withdrawn");
export const JOIN = method<{ party: Offer; session: string }, Joined>("Broker/Join", "JoinRequest", "Session");

/** `address` is `HOST:PORT`, or `https://HOST[:PORT]`, which is verified with `tls`. */
export function clientFor(address: string, tls: ChannelCredentials | undefined): Client {
  const target = address.replace(/^https:\/\//, "");
  return new Client(target, target === address ? credentials.createInsecure() : (tls ?? credentials.createSsl()), {
    "grpc.initial_reconnect_backoff_ms": 50,
    "grpc.max_reconnect_backoff_ms": 1000,
    // Finds a host that has vanished. gRPC servers hang up on more frequent pings.
    "grpc.keepalive_time_ms": 300_000,
  });
}
