import type { Owner } from '../model/lease.ts';
import type { Problem } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { TARGET_TRIAL_MS, type Trial, type TrialTerms } from '../model/trial.ts';
import { attach } from './attach.ts';
import { ask } from './sidecars.ts';

/** Whether no other plugin of the run has come with this topic. Older releases ask for the schema at every launch. */
export async function isFirstOfRun(
  route: Route | null,
  owner: Owner,
  topic: string,
  signal: AbortSignal,
): Promise<boolean> {
  const sidecar = await attach(route, owner, { signal });
  return (await ask(sidecar, 'once', { owner, topic, pluginPid: process.pid }, { signal })) ?? true;
}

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

/** Leaves a warning with a sidecar, for the run's next call that can show it. */
export async function queueWarning(owner: Owner, problem: Problem, signal: AbortSignal): Promise<void> {
  await ask(await attach(null, owner, { signal }), 'queueWarning', { owner, problem }, { signal });
}

/** Has a sidecar write a warning to Terraform's standard error, which it can do even after the run has ended. */
export async function announce(owner: Owner, problem: Problem, signal: AbortSignal): Promise<void> {
  await ask(await attach(null, owner, { signal }), 'announce', { owner, problem }, { signal });
}
