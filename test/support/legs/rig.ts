import type { Target } from '../../../src/model/address.ts';
import type { Path, Route } from '../../../src/model/route.ts';
import type { FaultProxy } from '../fault-proxy.ts';

/** What the contract test needs of one kind of leg. Everything leads to the port that the rig was started for. */
export interface LegRig {
  /** A route whose last leg is of the kind. */
  route: Route;
  /** The port, as that leg names it. */
  target: Target;
  /** All that the leg sends passes it. */
  wire: FaultProxy;
  /** Set if its connections share one buffer, so that it serves others only while less than this is unread. */
  sharedBytes?: number;
  /** Breaks what carries the open connections. */
  cut(): unknown;
  /** A route that fails to dial or to connect, with a secret that its far end may well repeat. */
  failing: { route: Route; target?: Target; secret: string };
}

export type StartLegRig = (port: number) => Promise<LegRig>;

export function routeOf(...path: Path): Route {
  return { paths: [path], connectTimeoutMs: 60_000, retryLogin: false, lingerMs: 0 };
}
