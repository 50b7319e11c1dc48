import { text } from 'node:stream/consumers';
import type { BastionSettings } from '../../src/model/bastion-settings.ts';
import type { Problem } from '../../src/model/problem.ts';
import type { Machine } from '../../src/system/machine.ts';
import { resolveRoute, type RouteOptions } from '../../src/settings/resolve-route.ts';
import { Attempt } from '../../src/dial/attempt.ts';
import { RouteDialer } from '../../src/dial/dialer.ts';
import type { Link, PathLink, Stream } from '../../src/dial/link.ts';
import { LEGS } from '../../src/legs/kinds.ts';
import type { Target } from '../../src/model/address.ts';
import { onCleanUp } from './cleanup.ts';
import { machineWith, refusal } from './machine.ts';
import { startEchoTarget } from './targets.ts';

export interface TestDialer {
  dial(signal?: AbortSignal): Promise<PathLink>;
  warnings: Problem[];
  log: string[];
}

/** A Dialer in this process, for what Terraform's output does not show: redials, `transient` and `lost`. */
export async function dialerFor(
  settings: BastionSettings,
  machine: Machine = machineWith(),
  options?: RouteOptions,
): Promise<TestDialer> {
  const warnings: Problem[] = [];
  const log: string[] = [];
  const dialer = new RouteDialer(await resolveRoute(settings, 'bastion', machine, options), LEGS, {
    log: (message) => log.push(message),
    warn: (problem) => warnings.push(problem),
  });
  const dial = async (signal = AbortSignal.timeout(60_000)): Promise<PathLink> => {
    const link = await dialer.dial(signal);
    // A test may leave bytes on their way.
    onCleanUp(() => link.close().catch(() => undefined));
    return link;
  };
  return { dial, warnings, log };
}

export async function dialOnce(settings: BastionSettings, machine?: Machine): Promise<PathLink> {
  return (await dialerFor(settings, machine)).dial();
}

export function dialProblem(settings: BastionSettings, machine?: Machine): Promise<Problem> {
  return refusal(dialOnce(settings, machine));
}

/** The problem of a dial whose time runs out when `moment` comes. */
export async function timeoutProblem(dialer: TestDialer, moment: Promise<unknown>): Promise<Problem> {
  const controller = new AbortController();
  const problem = refusal(dialer.dial(controller.signal));
  await Promise.race([moment, problem]);
  controller.abort(new DOMException('The time ran out.', 'TimeoutError'));
  return problem;
}

/** What an echo server behind the link makes of `message`. */
export async function echoThrough(link: Link, message = 'ping'): Promise<string> {
  const { port } = await startEchoTarget();
  return text((await connectThrough(link, { host: '127.0.0.1', port })).end(message));
}

export function connectThrough(
  link: Link,
  target: Target,
  signal = AbortSignal.timeout(60_000),
): Promise<Stream> {
  return Attempt.run(signal, { limitMs: 60_000 }, (attempt) => link.connect(target, attempt));
}
