// Runs kubectl and the provider's own code on each case, and compares what the servers saw.
import { chmodSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { pinnedProgram } from '../../../scripts/tools/programs.ts';
import type { BastionSettings } from '../../../src/model/bastion-settings.ts';
import { problemOf } from '../../../src/model/problem.ts';
import { Child } from '../child.ts';
import { cleanUp, pendingCleanups } from '../cleanup.ts';
import { dialerFor } from '../dialling.ts';
import { type FakeMachine, machineWith } from '../machine.ts';
import type { Case, World } from './world.ts';

interface Outcome {
  /** Undefined if it succeeded. */
  readonly error: string | undefined;
  readonly calls: readonly object[];
  readonly plugin: readonly unknown[] | undefined;
}

type Verdict =
  | 'bothAgree'
  | 'bothRefuse'
  | 'onlyKubectlRefuses'
  | 'knownStops'
  | 'FAULT: both succeed and differ'
  | 'FAULT: only the provider trusts it'
  | 'FAULT: only the provider refuses'
  | 'FAULT: an internal error';

export interface Comparison {
  readonly counts: Partial<Record<Verdict, number>>;
  readonly faults: string[];
}

export async function compareWithKubectl(world: World, cases: readonly Case[]): Promise<Comparison> {
  // With no cluster, kubectl would call localhost:8080.
  const fallback = `http://127.0.0.1:${await world.startApiServer('fallback', [])}`;
  const { counts, faults }: Comparison = { counts: {}, faults: [] };
  for (const one of cases) {
    const kept = pendingCleanups();
    const machine = machineOf(one);
    const theirs = await outcomeOf(world, machine, () => runKubectl(one, machine, fallback));
    const ours = await outcomeOf(world, machine, () => runProvider(one, machine));
    await cleanUp(kept);
    const verdict = verdictOn(one, theirs, ours);
    counts[verdict] = (counts[verdict] ?? 0) + 1;
    if (verdict.startsWith('FAULT')) faults.push(report(verdict, one, theirs, ours));
  }
  return { counts, faults };
}

function machineOf({ files, env }: Case): FakeMachine {
  const machine = machineWith(files, env);
  for (const name of Object.keys(files).filter((path) => path.endsWith('/login'))) {
    chmodSync(join(machine.home, name), 0o700);
  }
  return { ...machine, env: { ...machine.env, PATH: `${machine.home}/bin:/usr/bin:/bin` } };
}

async function outcomeOf(
  world: World,
  { home }: FakeMachine,
  run: () => Promise<string | undefined>,
): Promise<Outcome> {
  const error = await run();
  const calls = [...new Map(world.calls.splice(0).map((call) => [JSON.stringify(call), call])).values()];
  const file = join(home, 'plugin-run');
  if (!existsSync(file)) return { error, calls, plugin: undefined };
  const [info = '', ...rest] = readFileSync(file, 'utf8').split('\0');
  rmSync(file);
  return { error, calls, plugin: [JSON.parse(info), ...rest] };
}

async function runKubectl(one: Case, machine: FakeMachine, fallback: string): Promise<string | undefined> {
  const context = one.context === undefined ? [] : [`--context=${one.context}`];
  const kubectl = new Child([await pinnedProgram('kubectl'), 'version', ...context], {
    cwd: machine.cwd,
    env: { ...machine.env, KUBECONFIG: one.kubeconfigs.join(':'), KUBERNETES_MASTER: fallback },
  });
  kubectl.process.stdin.end();
  const { code, stderr } = await kubectl.finished;
  return code === 0 ? undefined : stderr;
}

async function runProvider(one: Case, machine: FakeMachine): Promise<string | undefined> {
  const kubernetes = { config_paths: one.kubeconfigs, config_context: one.context };
  try {
    await (await dialerFor({ kubernetes } as BastionSettings, machine, { lastLeg: 'kubernetes' })).dial();
    return undefined;
  } catch (error) {
    const { code, cause, remedy } = problemOf(error);
    return `${code}: ${cause} ${remedy}`;
  }
}

function verdictOn({ isOfTrust, stopsWith }: Case, theirs: Outcome, ours: Outcome): Verdict {
  if (ours.error?.startsWith('internal')) return 'FAULT: an internal error';
  if (theirs.error !== undefined) {
    if (ours.error !== undefined) return 'bothRefuse';
    return isOfTrust ? 'FAULT: only the provider trusts it' : 'onlyKubectlRefuses';
  }
  if (ours.error === undefined) {
    return isDeepStrictEqual(theirs, ours) ? 'bothAgree' : 'FAULT: both succeed and differ';
  }
  const isGuess = JSON.stringify(theirs.calls).includes('"server":"fallback"');
  const isKnown = isGuess || stopsWith?.test(ours.error);
  return isKnown ? 'knownStops' : 'FAULT: only the provider refuses';
}

function report(
  verdict: Verdict,
  { name, files, kubeconfigs }: Case,
  theirs: Outcome,
  ours: Outcome,
): string {
  const shown = (text: string): string => text.replace(/([\w+/,]{40})[\w+/,]{40,}/g, '$1...');
  return [
    `${verdict}: ${name}`,
    `kubectl:  ${shown(JSON.stringify(theirs))}`,
    `provider: ${shown(JSON.stringify(ours))}`,
    ...[...new Set(kubeconfigs)].map((path) => `${path}:\n${shown(String(files[path] ?? ''))}`),
  ].join('\n');
}
