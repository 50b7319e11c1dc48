import { Attempt } from '../dial/attempt.ts';
import { checkTarget } from '../dial/check-target.ts';
import { RouteDialer } from '../dial/dialer.ts';
import { Person } from '../dial/person.ts';
import { LEGS } from '../legs/kinds.ts';
import { formatTarget } from '../model/address.ts';
import { problemOf, type Problem, type Stage } from '../model/problem.ts';
import type { Questioner } from '../model/questions.ts';
import { invalidSetting } from '../model/setting.ts';
import { waitClock, withDeadline } from '../net/deadline.ts';
import type { WantedRoute } from './wanted-routes.ts';

export interface RouteStep {
  readonly hop: string;
  readonly stage: Stage;
  readonly ok: boolean;
  /** Since the step before it, less any typing. */
  readonly ms: number;
  readonly note: string | null;
}

export interface WalkObserver {
  readonly questioner: Questioner;
  step(step: RouteStep): void;
  warn(problem: Problem): void;
  log(message: string): void;
  heard(hop: string, words: string): void;
}

/** Dials once, with no retry, and asks for each target. Names the hop that it ended at. */
export async function walkRoute(
  { route, targets, hostKeys }: WantedRoute,
  observer: WalkObserver,
  interrupt: AbortSignal,
): Promise<string> {
  let since = waitClock();
  const step = (hop: string, stage: Stage, ok: boolean, note?: string): void => {
    const now = waitClock();
    observer.step({ hop, stage, ok, ms: Math.round(now - since), note: note ?? null });
    since = now;
  };
  const dialer = new RouteDialer(route, LEGS, {
    person: new Person(route.askpass, observer.questioner),
    keyWitness: { memories: () => [{ keys: hostKeys }], show: () => () => undefined },
    log: (message) => observer.log(message),
    warn: (problem) => observer.warn(problem),
    onWords: (hop, words) => observer.heard(hop, words),
    onProgress: ({ hop, stage, note }) => step(hop, stage, true, note),
  });

  const limitMs = route.connectTimeoutMs;
  try {
    return await withDeadline({ timeoutMs: limitMs, signal: interrupt }, async ({ signal }) => {
      const link = await dialer.dial(signal);
      try {
        if (targets.length === 0 && link.prepare) {
          const cause = `${link.name} lets a caller in to one target at a time, so nothing is proved without one.`;
          throw invalidSetting(undefined, cause, 'Give a TARGET, such as localhost:22.');
        }
        for (const target of targets) {
          await Attempt.run(signal, { limitMs }, (attempt) => checkTarget(link, target, attempt));
          step(link.name, 'forward', true, formatTarget(target));
        }
        return link.name;
      } finally {
        await link.close();
      }
    });
  } catch (error) {
    const { hop, stage } = problemOf(error);
    if (hop && stage) step(hop, stage, false);
    throw error;
  }
}
