// Where a session stands: its strands of control, and the values that they keep. There is one
// strand at first. A run adds one with its own copy of the slots, and a branch one that shares them.

import type { Scope } from "../expr/evaluate.js";
import { at } from "../ir.js";
import type { Edge, State } from "../ir.js";
import { constant, same } from "../values/value.js";
import type { Value } from "../values/value.js";
import { clockReading } from "./checks.js";
import type { Write } from "./checks.js";
import type { Machine } from "./machine.js";

/** Named after the message that began the strand, so that taking it again gives the same name. */
export type StrandId = string;
export const MAIN: StrandId = "0.0";

export function beganWith(id: StrandId, serial: number): boolean {
  return id.startsWith(`${String(serial)}.`);
}

export interface Strand {
  readonly id: StrandId;
  /** Undefined for the main strand, and for a run that may start at any time. */
  readonly parent: StrandId | undefined;
  /** The strand whose slots this one uses: itself, unless it is a branch. */
  readonly owner: StrandId;
  readonly state: number;
  readonly slots: readonly Value[];
}

export interface Hop {
  kind: "start" | "anytime" | "branch";
  state: number;
}

/** An edge that a strand can reach, perhaps by starting runs first. */
export interface Move {
  strand: Strand;
  hops: Hop[];
  edge: Edge;
  /** False if it must wait for branches or runs to finish. */
  free: boolean;
}

/** When a message counts as having happened, for the clocks that it resets. */
export interface Moments {
  readonly arrived: bigint;
  readonly delivered: bigint;
  readonly retried: bigint;
}

function isIdle(state: State): boolean {
  return state.final && state.edges.length === 0 && !state.starts;
}

export function isBranch(strand: Strand): boolean {
  return strand.owner !== strand.id;
}

function namer(serial: number): () => StrandId {
  let count = 0;
  return () => `${String(serial)}.${String(++count)}`;
}

export class Position {
  private constructor(
    readonly machine: Machine,
    private readonly byId: Map<StrandId, Strand>,
  ) {}

  static start(machine: Machine, now: bigint): Position {
    const { initial, slots: declared } = machine.monitor;
    const slots = declared.map(({ kind }) => (kind.value ? constant(kind.value.initial) : clockReading(now, now)));
    const position = new Position(
      machine,
      new Map([[MAIN, { id: MAIN, parent: undefined, owner: MAIN, state: initial, slots }]]),
    );
    position.#fork(MAIN, namer(0));
    return position;
  }

  clone(): Position {
    return new Position(this.machine, new Map(this.byId));
  }

  equals(other: Position): boolean {
    return this.byId.size === other.byId.size && same(this.strands, other.strands);
  }

  /** Oldest first. */
  get strands(): Strand[] {
    return [...this.byId.values()];
  }

  has(id: StrandId): boolean {
    return this.byId.has(id);
  }

  strand(id: StrandId): Strand {
    const strand = this.byId.get(id);
    if (!strand) throw new RangeError(`the session has no strand ${id}`);
    return strand;
  }

  stateOf(strand: Strand): State {
    return this.machine.state(strand.state);
  }

  scope(strand: Strand, inputs: Value[], now: bigint): Scope {
    return { inputs, now, slot: (slot) => this.strand(this.#holder(strand.owner, slot)).slots[slot] };
  }

  branchesMayEnd(strand: Strand): boolean {
    return (
      !this.stateOf(strand).forks || this.#children(strand.id).every((child) => !isBranch(child) || this.#mayEnd(child))
    );
  }

  /** Whether the conversation could be over. */
  mayEnd(): boolean {
    return this.stateOf(this.strand(MAIN)).final && this.#runsMayEnd(MAIN);
  }

  /** Whether nothing is left but the runs that may start at any time. */
  hasEnded(): boolean {
    return isIdle(this.stateOf(this.strand(MAIN))) && this.#children(MAIN).length === 0;
  }

  /** Whether `run` has nothing left to do but take the reply to `request`. */
  onlyAwaitsReply(run: StrandId, request: number): boolean {
    if (run === MAIN || !this.has(run)) return false;
    const state = this.stateOf(this.strand(run));
    const finishes = (edge: Edge): boolean => {
      const next = this.machine.state(edge.to);
      return this.machine.answers(edge.message, request) && isIdle(next) && !next.forks;
    };
    return !state.forks && !state.starts && state.edges.every(finishes);
  }

  /** The moves with the message `wanted`, or all moves. */
  moves(wanted?: number): Move[] {
    const moves: Move[] = [];
    const collect = (strand: Strand, id: number, hops: Hop[], open: boolean): void => {
      const state = this.machine.state(id);
      // The branches of a strand that exists already are strands themselves.
      const isFresh = hops.length > 0;
      for (const first of (isFresh && state.forks) || [])
        collect(strand, first, [...hops, { kind: "branch", state: first }], open);
      const joined = open && (!isFresh || this.#freshBranchesMayEnd(state));
      for (const edge of state.edges) {
        if (wanted !== undefined && edge.message !== wanted) continue;
        moves.push({
          strand,
          hops,
          edge,
          free: joined && (isFresh || !edge.awaits_runs || this.#runsMayEnd(strand.id)),
        });
      }
      for (const first of state.starts ?? [])
        collect(strand, first, [...hops, { kind: "start", state: first }], joined);
    };
    for (const strand of this.byId.values()) {
      collect(strand, strand.state, [], this.branchesMayEnd(strand));
      if (strand.id !== MAIN) continue;
      for (const first of this.machine.monitor.anytime)
        collect(strand, first, [{ kind: "anytime", state: first }], true);
    }
    return moves;
  }

  /** Takes the move, and returns the owner of the strand that took its edge. */
  take({ strand, hops, edge }: Move, writes: Write[], serial: number, moments: Moments): StrandId {
    const name = namer(serial);
    const id = hops.reduce((from, hop) => this.#hop(from, hop, name), strand.id);
    const { owner } = this.strand(id);
    this.#join(id);
    for (const [slot, value] of writes) this.#store(owner, slot, value);
    for (const slot of edge.resets ?? []) {
      const restarts = at(this.machine.monitor.slots, slot).kind.clock?.restarts_on_retry;
      this.#store(owner, slot, clockReading(moments.arrived, restarts ? moments.retried : moments.delivered));
    }
    for (const slot of edge.forgets ?? []) this.#store(owner, slot, undefined);
    this.byId.set(id, { ...this.strand(id), state: edge.to });
    this.#fork(id, name);
    this.#retireIfDone(id);
    return owner;
  }

  /** Ends a run or a branch. The runs that it started live on under its parent. */
  remove(id: StrandId): void {
    if (id === MAIN || !this.has(id)) return;
    const { parent } = this.strand(id);
    this.#join(id);
    this.byId.delete(id);
    for (const child of this.#children(id)) this.byId.set(child.id, { ...child, parent });
  }

  #holder(owner: StrandId, slot: number): StrandId {
    return at(this.machine.monitor.slots, slot).shared ? MAIN : owner;
  }

  #store(owner: StrandId, slot: number, value: Value): void {
    const holder = this.strand(this.#holder(owner, slot));
    this.byId.set(holder.id, { ...holder, slots: holder.slots.with(slot, value) });
  }

  #children(id: StrandId): Strand[] {
    return this.strands.filter((strand) => strand.parent === id);
  }

  #mayEnd(strand: Strand): boolean {
    return this.stateOf(strand).final && this.branchesMayEnd(strand);
  }

  #runsMayEnd(id: StrandId): boolean {
    return this.#children(id).every((child) => this.#mayEnd(child) && this.#runsMayEnd(child.id));
  }

  #freshBranchesMayEnd(state: State): boolean {
    const branches = (state.forks ?? []).map((id) => this.machine.state(id));
    return branches.every((branch) => branch.final && this.#freshBranchesMayEnd(branch));
  }

  #hop(from: StrandId, { kind, state }: Hop, name: () => StrandId): StrandId {
    if (kind === "branch") return this.#children(from).find((branch) => branch.state === state)?.id ?? from;
    if (kind === "start") this.#join(from);
    const inherited = this.strand(this.strand(from).owner).slots;
    const slots = this.machine.monitor.slots.map((slot, index) => (slot.shared ? undefined : inherited[index]));
    const id = name();
    this.byId.set(id, { id, parent: kind === "start" ? from : undefined, owner: id, state, slots });
    this.#fork(id, name);
    return id;
  }

  #fork(parent: StrandId, name: () => StrandId): void {
    const forker = this.strand(parent);
    for (const state of this.stateOf(forker).forks ?? []) {
      const first = this.machine.state(state);
      if (isIdle(first) && !first.forks) continue;
      const id = name();
      this.byId.set(id, { id, parent, owner: forker.owner, state, slots: [] });
      this.#fork(id, name);
    }
  }

  #join(id: StrandId): void {
    if (!this.stateOf(this.strand(id)).forks) return;
    for (const branch of this.#children(id).filter(isBranch)) this.remove(branch.id);
  }

  #retireIfDone(id: StrandId): void {
    const strand = this.strand(id);
    if (id === MAIN || !isIdle(this.stateOf(strand)) || this.#children(id).some(isBranch)) return;
    this.remove(id);
    if (isBranch(strand) && strand.parent !== undefined) this.#retireIfDone(strand.parent);
  }
}
