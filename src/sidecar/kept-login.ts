import type { Route } from '../model/route.ts';
import { isSameLogin, routeKey } from '../model/route-sharing.ts';

/** For how long a login outlasts its runs. */
export interface KeepingTerms {
  /** The longest that any of its runs has asked for. */
  readonly lingerMs: number;
  /** When the time of `jumphost login` is up, in milliseconds since 1970, so that sleep counts too. */
  readonly heldUntil?: number;
}

export interface LoginFacts {
  /** The run uses this sidecar already. */
  readonly isMember: boolean;
  readonly isConnected: boolean;
  readonly hasAskpassAnswered: boolean;
}

/** A login that `linger` or `jumphost login` keeps for later runs, and the rule for which runs get it. */
export class KeptLogin {
  terms: KeepingTerms;
  readonly #route: Route | null;

  constructor(route: Route | null) {
    this.#route = route;
    this.terms = { lingerMs: route?.lingerMs ?? 0 };
  }

  get isHeld(): boolean {
    return Date.now() < (this.terms.heldUntil ?? 0);
  }

  get isKept(): boolean {
    return this.isHeld || this.terms.lingerMs > 0;
  }

  /** Whether a run with this route may use the sidecar. A kept login also serves routes that differ only in their timing. */
  serves(route: Route | null, { isMember, isConnected, hasAskpassAnswered }: LoginFacts): boolean {
    const own = this.#route;
    if (routeKey(route) === routeKey(own)) return true;
    if (!route || !own || !isSameLogin(route, own)) return false;
    // A run keeps the sidecar that has its ports, also after the time is up.
    if (isMember) return this.isKept || this.terms.heldUntil !== undefined;
    if (!this.isKept) return false;
    if (route.askpass?.digest === own.askpass?.digest) return true;
    // A new login would ask the sidecar's program in place of the run's.
    if (!isConnected) return this.isHeld && !route.askpass;
    // A script's answers are credentials, and another script may have others.
    return this.isHeld || !hasAskpassAnswered;
  }

  lingerAtLeast(lingerMs: number): void {
    this.terms = { ...this.terms, lingerMs: Math.max(lingerMs, this.terms.lingerMs) };
  }

  holdFor(ms: number): void {
    this.terms = { ...this.terms, heldUntil: Date.now() + ms };
  }
}
