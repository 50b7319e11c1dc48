import type { Owner } from '../model/lease.ts';
import type { Problem } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { TARGET_TRIAL_MS, type Trial, type TrialTarget } from '../model/trial.ts';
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

/** Undefined if the run has tried this route already, so that nobody is asked for a second code. */
export async function tryRoute(
  route: Route,
  owner: Owner,
  targets: readonly TrialTarget[],
  signal: AbortSignal,
): Promise<Trial | undefined> {
  if (!(await isFirstOfRun(route, owner, 'trial', signal))) return undefined;
  const sidecar = await attach(route, owner, { signal });
  const workMs = 2 * route.connectTimeoutMs + TARGET_TRIAL_MS;
  return (await ask(sidecar, 'trial', { owner, targets }, { signal, workMs })) ?? undefined;
}

/** Leaves a warning with a sidecar, for the run's next call that can show it. */
export async function queueWarning(owner: Owner, problem: Problem, signal: AbortSignal): Promise<void> {
  await ask(await attach(null, owner, { signal }), 'queueWarning', { owner, problem }, { signal });
}
