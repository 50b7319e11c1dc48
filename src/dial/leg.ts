import type { KeyWitness } from '../model/host-keys.ts';
import type { Problem } from '../model/problem.ts';
import type { Route, RouteObserver } from '../model/route.ts';
import type { Attempt, Progress } from './attempt.ts';
import type { Link, PathLink } from './link.ts';
import type { Person } from './person.ts';

/** One step of a path. It lives as long as the sidecar, so it may remember keys and tokens. */
export interface Leg {
  /**
   * Proves its credentials, so that "ready" means something, and reaches the network only through `below`.
   * If it fails, it leaves nothing open.
   */
  establish(below: Link, attempt: Attempt): Promise<Link>;
  /** Is asked before any leg is established. A link that needs none of the legs below, such as ssh's ControlMaster. */
  shortcut?(attempt: Attempt): Promise<Link | undefined>;
  /** Someone may have mended what the leg remembers as having failed. */
  forgetFailures?(): void;
}

export interface Dialer {
  /** One attempt. If `signal` times out, the error is that of the stage it was stuck in. */
  dial(signal: AbortSignal): Promise<PathLink>;
  forgetFailures(): void;
  /** The last stage that the newest attempt passed. */
  readonly progress: Progress | undefined;
  /** What the newest attempt would report if its time ran out now. */
  readonly stuck?: Problem;
}

/** What the sidecar lends to a leg. */
export interface LegContext extends RouteObserver {
  readonly route: Route;
  /** The leg's name with its place in the path, for messages. */
  readonly hop: string;
  /** Those of the whole route, to be kept out of what programs and servers are quoted as saying. */
  readonly secrets: readonly string[];
  /** Answers the login's questions. */
  readonly person: Person;
  /** Absent where no state's keys apply. */
  readonly keyWitness?: KeyWitness;
  /** One value for all legs of the route, made by the first that asks with this key. */
  shared<Value>(key: object, make: () => Value): Value;
  /** For a leg that holds a route of its own. */
  dialerFor(route: Route): Dialer;
}
