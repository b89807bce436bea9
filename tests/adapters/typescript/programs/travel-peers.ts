// Serves travel's agent and provider, and prints their addresses.

import * as agent from "../travel/agent/index.js";
import * as provider from "../travel/provider/index.js";
import { playAgent, playProvider } from "./travel.js";

const [one, other] = [
  new agent.SessionWire({ listen: "127.0.0.1:0" }),
  new provider.SessionWire({ listen: "127.0.0.1:0" }),
];
void (await agent.connect(one)).serve(playAgent);
void (await provider.connect(other)).serve(playProvider);
console.log(`Agent=${one.address} Provider=${other.address}`);
