import type { Owner } from '../model/lease.ts';
import type { Route } from '../model/route.ts';
import { attach } from './attach.ts';
import { ask } from './sidecars.ts';

/** Whether no other plugin of the run has come with this topic. Older releases ask for the schema at every launch. */
export async function isFirstOfRun(
  route: Route | null,
  owner: Owner,
  topic: string,
  signal: AbortSignal,
): Promise<boolean> {
  const sidecar = await attach(route, owner, { signal });
  return (await ask(sidecar, 'once', { owner, topic, pluginPid: process.pid }, { signal })) ?? true;
}
