import type { Owner } from '../model/lease.ts';
import type { Route } from '../model/route.ts';
import { TARGET_TRIAL_MS, type Trial, type TrialTerms } from '../model/trial.ts';
import { attach } from './attach.ts';
import { ask } from './sidecars.ts';

export async function tryRoute(
  route: Route,
  owner: Owner,
  terms: TrialTerms,
  signal: AbortSignal,
): Promise<Trial | undefined> {
  const sidecar = await attach(route, owner, { signal });
  const workMs = 2 * terms.timeoutMs + TARGET_TRIAL_MS;
  return (
    (await ask(sidecar, 'trial', { ...terms, owner }, { signal, workMs, attendsFor: owner })) ?? undefined
  );
}
