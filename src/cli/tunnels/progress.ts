import { setTimeout as sleep } from 'node:timers/promises';
import { oneLine } from '../format.ts';
import type { Holder } from './holder.ts';

const POLL_MS = 500;

/**
 * Says once each thing that a dial is seen to wait for twice in a row, so that a quick one says nothing. `show`
 * returns false if this is no moment for it. The result stops it.
 */
export function showProgress(holder: Holder, show: (line: string) => boolean): () => void {
  const done = new AbortController();
  const { signal } = done;
  const follow = async (): Promise<void> => {
    const shown = new Set<string>();
    for (let before: string[] = []; ;) {
      await sleep(POLL_MS, undefined, { signal });
      const waits = await holder.waits(signal);
      signal.throwIfAborted();
      for (const wait of waits) {
        if (before.includes(wait) && !shown.has(wait) && show(oneLine(wait))) shown.add(wait);
      }
      before = waits;
    }
  };
  // The dial itself reports whatever goes wrong here.
  follow().catch(() => undefined);
  return () => done.abort();
}
