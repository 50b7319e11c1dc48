import { setTimeout as sleep } from 'node:timers/promises';
import type { Owner } from '../model/lease.ts';
import type { Route } from '../model/route.ts';
import { attach } from './attach.ts';
import { ask } from './sidecars.ts';

const POLL_MS = 50;
const LONGEST_WAIT_MS = 10_000;

/**
 * Whether `count` plugins of the run, this one included, come with an equal route in time. Equal routes
 * lead to one sidecar, so their secrets are compared without any plugin seeing another's.
 */
export async function awaitAliases(
  route: Route,
  { owner, providerBlock, count }: { owner: Owner; providerBlock: string; count: number },
  signal: AbortSignal,
): Promise<boolean> {
  const sidecar = await attach(route, owner, { signal });
  const deadline = performance.now() + Math.min(route.connectTimeoutMs, LONGEST_WAIT_MS);
  while (
    ((await ask(sidecar, 'countAliases', { owner, providerBlock, pluginPid: process.pid }, { signal })) ??
      0) < count
  ) {
    if (performance.now() > deadline) return false;
    await sleep(POLL_MS, undefined, { signal });
  }
  return true;
}
