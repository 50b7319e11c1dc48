import { holdAtPrompt } from '../../test/support/hold.ts';
import { deposit, type Outcome } from '../../test/support/traffic.ts';
import { Random } from './random.ts';
import { SLOW_LINKS, type SoakRig } from './rig.ts';

const CLIENTS = 3;
const SLOW_TARGET = 300_000;

/**
 * Ends the held run and `count - 1` more, each just after clients have written and left. Their bytes are held up by a
 * slow link or a slow target, in turn. Returns what the target made of each client's.
 */
export async function endRuns(rig: SoakRig, seed: number, count: number): Promise<Outcome[]> {
  const random = new Random(`${seed}/endings`);
  const { workspace } = rig.held;
  const outcomes: Outcome[] = [];
  for (let run = 0; run < count; run++) {
    const apply = run === 0 ? rig.held.apply : await holdAtPrompt(workspace);
    const isLinkSlow = run % 2 === 0 && rig.link !== undefined;
    rig.link?.throttle(isLinkSlow ? random.pick(Object.values(SLOW_LINKS)) : {});
    const works = Array.from({ length: CLIENTS }, () => ({
      seed: random.below(2 ** 31),
      up: 1 + random.below(isLinkSlow ? 1_000_000 : 2_500_000),
      ...(!isLinkSlow && { targetBytesPerSecond: SLOW_TARGET }),
    }));
    const arrivals = await deposit(apply.port('target'), works);
    await apply.decline();
    outcomes.push(...(await Promise.all(arrivals)));
    await workspace.nothingLeft();
  }
  return outcomes;
}
