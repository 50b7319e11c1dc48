import { setTimeout as sleep } from 'node:timers/promises';
import type { RequestOf } from '../control/messages.ts';
import type { Session } from '../dial/session.ts';
import { type Problem, problemOf } from '../model/problem.ts';
import { TARGET_TRIAL_MS, type Trial, type TrialTarget } from '../model/trial.ts';
import type { HostKeyWitness } from './host-keys.ts';

const POLL_MS = 50;

function catchProblem(work: Promise<unknown>): Promise<Problem | undefined> {
  return work.then(() => undefined, problemOf);
}

/** Waits out a slow login, which may be a person's, but not the retries at a bastion that is away. */
async function firstLogin(
  session: Session,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Problem | undefined> {
  const outcome = catchProblem(session.ready({ timeoutMs, signal }));
  while ((await Promise.race([outcome, sleep(POLL_MS, 'pending')])) === 'pending') {
    // A wait of no time rejects with the problem of the attempt that has failed.
    if (session.state === 'retrying') return catchProblem(session.ready({ timeoutMs: 0, signal }));
  }
  return outcome;
}

/** Logs in, which the run's tunnels then share, and tries each target. */
export async function runTrial(
  { session, keyWitness }: { readonly session: Session; readonly keyWitness: HostKeyWitness },
  { targets, timeoutMs, keyMemory }: RequestOf<'trial'>,
  signal: AbortSignal,
): Promise<Trial> {
  const login =
    (await keyWitness.during(keyMemory, () => firstLogin(session, timeoutMs, signal))) ??
    (await catchProblem(Promise.resolve().then(() => keyWitness.checkAlone(keyMemory))));
  if (login) return { login, targets: [] };
  const probe = async ({ leaveAlone, ...target }: TrialTarget): Promise<Problem | null> => {
    let problem = await catchProblem(session.ready({ timeoutMs, signal }, target));
    // Some routes, such as SSM's, log in for each target.
    if (problem?.stage === 'login') return problem;
    const short = { timeoutMs: Math.min(timeoutMs, TARGET_TRIAL_MS), signal };
    if (!leaveAlone) problem ??= await catchProblem(session.checkTarget(target, short));
    // What a route may reach, and what listens there, is often just what the apply changes.
    return problem ? { ...problem, transient: true } : null;
  };
  return { hostKeys: keyWitness.keys, targets: await Promise.all(targets.map(probe)) };
}
