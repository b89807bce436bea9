// What the generated states are made of.

import { StateReused } from "../errors.js";
import type { Violation } from "../errors.js";
import { ANYTIME, MAIN_RUN } from "./conversation.js";
import type { Conversation, Run } from "./conversation.js";

/** Where a state stands: in which session, and in which of its runs. */
export interface Place {
  readonly conversation: Conversation;
  readonly run: Run;
}

export type StateType<S> = new (place: Place) => S;

/** A handler's result, which may come later. */
export type Later<T> = T | Promise<T>;

/** Takes a message's payload, the place to go on from, and that of the run which it starts. */
type Arm<R> = (payload: never, here: Place, run: Place) => Later<R>;

/** A place in a session. Each way on uses it up, unless that fails. */
export abstract class State {
  readonly #place: Place;
  #isUsed = false;

  constructor(place: Place) {
    this.#place = place;
  }

  get sessionId(): string {
    return this.#place.conversation.id;
  }

  /** Gives the session up, and tells the peers why. A plain reason blames this role. Even a used state can. */
  abort(reason: string | Violation): void {
    this.#place.conversation.abort(reason);
  }

  protected async $send<S>(message: number, payload: unknown, Next: StateType<S>): Promise<S> {
    const { conversation, run } = this.#place;
    await this.#using(() => conversation.send(run, message, payload, false));
    return new Next(this.#place);
  }

  protected async $start<S>(message: number, payload: unknown, First: StateType<S>): Promise<S> {
    this.#checkUnused();
    const { conversation, run } = this.#place;
    return new First({ conversation, run: await conversation.send(run, message, payload, true) });
  }

  /** Each arm is for a message, and says whether that starts a run. */
  protected async $receive<R>(...arms: [message: number, startsRun: boolean, arm: Arm<R>][]): Promise<R> {
    const { conversation, run } = this.#place;
    const wait = (): ReturnType<Conversation["receive"]> =>
      conversation.receive(
        run,
        arms.map(([message]) => message),
      );
    const { message, payload, started } = await (run === ANYTIME ? wait() : this.#using(wait));
    const fitting = arms.filter(([other]) => other === message);
    const found = fitting.find(([, startsRun]) => startsRun === (started !== undefined)) ?? fitting[0];
    if (!found) throw new RangeError("the session IR is damaged");
    return found[2](payload as never, this.#place, { conversation, run: started ?? run });
  }

  protected $waitFor(message: number): Promise<void> {
    const due = this.#place.conversation.waitFor(this.#place.run, message);
    // The loser of a race is never awaited again.
    due.catch(() => undefined);
    return due;
  }

  protected async $fork<S>(Joined: StateType<S>, ...branches: ((place: Place) => Later<Done>)[]): Promise<S> {
    const place = this.$leave();
    await Promise.all(branches.map(async (branch) => branch(place)));
    return new Joined(place);
  }

  protected $leave(): Place {
    this.#checkUnused();
    this.#isUsed = true;
    return this.#place;
  }

  protected $anytime(): Place {
    return { conversation: this.#place.conversation, run: ANYTIME };
  }

  #checkUnused(): void {
    if (this.#isUsed)
      throw new StateReused(`this ${this.constructor.name} has been used: go on from the state that it gave`);
  }

  async #using<T>(step: () => Promise<T>): Promise<T> {
    this.$leave();
    try {
      return await step();
    } catch (error) {
      this.#isUsed = false;
      throw error;
    }
  }
}

/** The end of a run, or of a branch. */
export class Done extends State {
  declare private readonly isDone: never;
}

export function firstPlace(conversation: Conversation): Place {
  return { conversation, run: MAIN_RUN };
}
