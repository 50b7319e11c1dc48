import type { Target } from './address.ts';
import type { HostKeys, KeyMemory } from './host-keys.ts';
import type { Problem } from './problem.ts';

/** With `leaveAlone`, the route is only asked whether it would lead there. */
export type TrialTarget = Target & { readonly leaveAlone?: boolean };

export interface TrialTerms {
  readonly targets: readonly TrialTarget[];
  readonly timeoutMs: number;
  readonly keyMemory: KeyMemory;
}

/** The outcome of one try at a route: before the apply of a saved plan changes anything, or to learn its host keys. */
export interface Trial {
  readonly login?: Problem;
  /** Absent if the login failed. */
  readonly hostKeys?: HostKeys;
  /** For each target that was asked about, null if it answered. Empty if the login failed. */
  readonly targets: readonly (Problem | null)[];
}

/** A target that neither accepts nor refuses holds up the apply no longer than this. */
export const TARGET_TRIAL_MS = 5000;
