import type { Owner } from '../model/lease.ts';
import type { Problem } from '../model/problem.ts';
import { attach } from './attach.ts';
import { ask } from './sidecars.ts';

/** Leaves a warning with a sidecar, for the run's next call that can show it. */
export async function queueWarning(owner: Owner, problem: Problem, signal: AbortSignal): Promise<void> {
  await ask(await attach(null, owner, { signal }), 'queueWarning', { owner, problem }, { signal });
}

/** Has a sidecar write a warning to Terraform's standard error, which it can do even after the run has ended. */
export async function announce(owner: Owner, problem: Problem, signal: AbortSignal): Promise<void> {
  await ask(await attach(null, owner, { signal }), 'announce', { owner, problem }, { signal });
}
