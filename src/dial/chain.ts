import type { Problem } from '../model/problem.ts';
import type { Attempt } from './attempt.ts';
import type { Leg } from './leg.ts';
import type { Link, PathLink } from './link.ts';

/** Legs that each stand on the one before. Their links end together. */
export class Chain implements Leg {
  readonly #legs: readonly Leg[];

  constructor(legs: readonly Leg[]) {
    this.#legs = legs;
  }

  async establish(below: Link, attempt: Attempt): Promise<PathLink> {
    const links: Link[] = [];
    try {
      const { link, above } = await this.#findShortcut(attempt);
      if (link) links.push(link);
      attempt.signal.throwIfAborted();
      for (const leg of above) {
        links.push(await leg.establish(links.at(-1) ?? below, attempt));
        attempt.signal.throwIfAborted();
      }
      return joined(links, links.at(-1) ?? below);
    } catch (error) {
      await closeFromTheTop(links).catch(() => undefined);
      throw error;
    }
  }

  forgetFailures(): void {
    for (const leg of this.#legs) leg.forgetFailures?.();
  }

  /** The shortcut that leaves the fewest legs to establish. */
  async #findShortcut(attempt: Attempt): Promise<{ link?: Link; above: readonly Leg[] }> {
    for (const [index, leg] of [...this.#legs.entries()].reverse()) {
      const link = await leg.shortcut?.(attempt);
      if (link) return { link, above: this.#legs.slice(index + 1) };
    }
    return { above: this.#legs };
  }
}

/** Each link says goodbye through those below it. Rejects as the first of them that does, once all are closed. */
async function closeFromTheTop(links: readonly Link[]): Promise<void> {
  const failures: unknown[] = [];
  for (const link of links.toReversed()) await link.close().catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

function joined(links: readonly Link[], top: Link): PathLink {
  let lose: (problem: Problem) => void = () => undefined;
  const lost = new Promise<Problem>((resolve) => (lose = resolve));
  let closed: Promise<void> | undefined;
  const end = (problem: Problem): Promise<void> => {
    lose(problem);
    return (closed ??= closeFromTheTop(links));
  };
  // The streams of a lost link fail by themselves.
  for (const link of links) link.lost?.then(end).catch(() => undefined);

  const cause = 'The connection was closed from this side.';
  return {
    name: top.name,
    connect: (target, attempt) => top.connect(target, attempt),
    prepare: top.prepare?.bind(top),
    check: top.check?.bind(top),
    farEnd: top.farEnd,
    listen: top.listen?.bind(top),
    lost,
    wentSilent: () => links.some((link) => link.wentSilent?.()),
    close: () =>
      end({ code: 'connection-lost', hop: top.name, cause, remedy: 'Run it again.', transient: true }),
  };
}
