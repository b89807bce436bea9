// Serves travel's agent, and prints its address. Usage: CA KEY CERT CUSTOMER_NAME…

import { readFileSync } from "node:fs";

import { ServerCredentials } from "@grpc/grpc-js";

import { connect, SessionWire } from "../travel/agent/index.js";
import { playAgent } from "./travel.js";

const [ca = "", key = "", cert = "", ...names] = process.argv.slice(2);
const own = { private_key: readFileSync(key), cert_chain: readFileSync(cert) };
const serverCredentials = ServerCredentials.createSsl(readFileSync(ca), [own], true);
const wire = new SessionWire({ listen: "127.0.0.1:0", serverCredentials, identities: { Customer: names } });
void (await connect(wire)).serve(playAgent);
console.log(wire.address);
