import type { KeyWitness } from '../model/host-keys.ts';
import type { Problem } from '../model/problem.ts';
import {
  describeFirstHop,
  describeHop,
  describePath,
  hopsOf,
  type LegSpec,
  type Path,
  type Route,
  type RouteObserver,
} from '../model/route.ts';
import { Attempt, type Progress } from './attempt.ts';
import { Chain } from './chain.ts';
import { withDelivery } from './delivery.ts';
import { Failover } from './failover.ts';
import type { Dialer, Leg, LegContext } from './leg.ts';
import type { PathLink } from './link.ts';
import { localLink } from './local.ts';
import { Person } from './person.ts';

export interface DialObserver extends RouteObserver {
  readonly keyWitness?: KeyWitness;
  /** Default: only the route's `SSH_ASKPASS` is asked. */
  readonly person?: Person;
  readonly onProgress?: (progress: Progress) => void;
  /** Gets what a server says to the user, such as a link to approve the login. */
  readonly onWords?: (hop: string, words: string) => void;
}

/** How a dialer comes by its legs, since this folder knows no kind of leg. */
export interface LegFactory {
  secrets(spec: LegSpec): readonly string[];
  load(spec: LegSpec, context: LegContext): Promise<Leg>;
}

/** Establishes the legs of a route, one on top of the other. It keeps them, and so what they remember. */
export class RouteDialer implements Dialer {
  progress: Progress | undefined;
  readonly #route: Route;
  readonly #observer: DialObserver;
  readonly #factory: LegFactory;
  readonly #secrets: readonly string[];
  readonly #shared = new Map<object, unknown>();
  readonly #chain: Chain;
  #attempt: Attempt | undefined;

  constructor(route: Route, factory: LegFactory, observer: DialObserver) {
    this.#route = route;
    this.#observer = observer;
    this.#factory = factory;
    this.#secrets = route.paths.flat().flatMap((spec) => factory.secrets(spec));
    this.#chain = new Chain(this.#legsOfRoute());
  }

  get stuck(): Problem | undefined {
    return this.#attempt?.stuck;
  }

  dial(signal: AbortSignal): Promise<PathLink> {
    this.progress = undefined;
    const onProgress = (progress: Progress): void => {
      this.progress = progress;
      this.#observer.onProgress?.(progress);
    };
    const onWords = (hop: string, words: string): void => {
      this.#observer.log(`${hop} says: ${words}`);
      this.#observer.onWords?.(hop, words);
    };
    return Attempt.run(
      signal,
      { limitMs: this.#route.connectTimeoutMs, onProgress, onWords },
      async (attempt) => {
        this.#attempt = attempt;
        await this.#rerun(attempt);
        await this.#beforeConnect(attempt);
        return this.#chain.establish(localLink, attempt);
      },
    );
  }

  forgetFailures(): void {
    this.#chain.forgetFailures();
  }

  /** What all paths begin or end with is established once, so that a jump host sees one login. */
  #legsOfRoute(): Leg[] {
    const { paths } = this.#route;
    const [first = []] = paths;
    const legsOf = (path: Path, start: number, end?: number): Leg[] =>
      path.slice(start, end).map((spec) => this.#legOf(spec, describeHop(path, spec)));
    if (paths.length === 1) return legsOf(first, 0);

    const spare = Math.min(...paths.map(({ length }) => length)) - 1;
    const head = commonLength(paths, spare);
    const tail = commonLength(
      paths.map((path) => path.toReversed()),
      spare - head,
    );
    const alternatives = paths.map((path) => ({
      name: describePath(hopsOf(path.slice(head, path.length - tail))),
      leg: new Chain(legsOf(path, head, path.length - tail)),
    }));
    const failover = new Failover(alternatives, (problem) => this.#observer.warn(problem));
    return [...legsOf(first, 0, head), failover, ...legsOf(first, first.length - tail)];
  }

  /** The leg's code is loaded when it is first needed. */
  #legOf(spec: LegSpec, hop: string): Leg {
    let leg: Leg | undefined;
    return {
      establish: (below, attempt) =>
        attempt.part({ hop, reword: atHop(hop) }, async (part) => {
          leg ??= await this.#factory.load(spec, this.#contextOf(hop));
          return withDelivery(await leg.establish(below, part), this.#route.connectTimeoutMs);
        }),
      shortcut: (attempt) =>
        attempt.part({ hop, reword: atHop(hop) }, async (part) => {
          leg ??= await this.#factory.load(spec, this.#contextOf(hop));
          const link = await leg.shortcut?.(part);
          return link && withDelivery(link, this.#route.connectTimeoutMs);
        }),
      forgetFailures: () => leg?.forgetFailures?.(),
    };
  }

  #contextOf(hop: string): LegContext {
    const [observer, shared] = [this.#observer, this.#shared];
    return {
      hop,
      route: this.#route,
      secrets: this.#secrets,
      person: observer.person ?? new Person(this.#route.askpass),
      keyWitness: observer.keyWitness,
      log: (message) => observer.log(message),
      warn: (problem) => observer.warn(problem),
      shared<Value>(key: object, make: () => Value): Value {
        if (!shared.has(key)) shared.set(key, make());
        return shared.get(key) as Value;
      },
      dialerFor: (route) => new RouteDialer(route, this.#factory, observer),
    };
  }

  async #rerun(attempt: Attempt): Promise<void> {
    for (const command of this.#route.reruns ?? []) {
      const { rerun } = await import('./rerun.ts');
      this.#observer.log(`${command.label} ${await rerun(command, this.#secrets, attempt)}.`);
    }
  }

  async #beforeConnect(attempt: Attempt): Promise<void> {
    const command = this.#route.beforeConnect;
    if (!command) return;
    const { runBeforeConnect } = await import('./before-connect.ts');
    await attempt.part({ reword: atHop(describeFirstHop(this.#route)) }, (part) =>
      runBeforeConnect(command, this.#secrets, part),
    );
    this.#observer.log(`Ran ${command.label}.`);
  }
}

function atHop(hop: string | undefined): (problem: Problem) => Problem {
  return (problem) => ({ stage: 'connect', transient: false, ...problem, hop: problem.hop ?? hop });
}

/** How many legs all paths begin with, up to `most`. */
function commonLength(paths: readonly Path[], most: number): number {
  let length = 0;
  while (length < most && new Set(paths.map((path) => JSON.stringify(path[length]))).size === 1) length++;
  return length;
}
