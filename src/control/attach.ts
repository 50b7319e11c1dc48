import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../model/duration.ts';
import type { Owner } from '../model/lease.ts';
import { JumphostError, problemOf } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { VERSION } from '../model/version.ts';
import { type Ledger, leasesIn, readLedgers, runIn } from './ledger.ts';
import { runtimeFolder } from './runtime-folder.ts';
import { hashRoute, listSidecars, newSidecarFiles, type SidecarFiles } from './sidecar-files.ts';
import { ask, type AskOptions, OTHER_RUN_PATIENCE_MS } from './sidecars.ts';
import { claimSpare } from './spare.ts';
import { tryStartLock } from './start-lock.ts';

const RETRY_MS = { least: 10, spread: 40 };
const MOST_FAILED_STARTS = 3;
/** Another route with the same hash can adopt a sidecar first, which many plugins that start at once do to each other. */
const MOST_STARTS = 50;
/** Several times as long as one plugin may hold the lock. */
const LONGEST_WAIT_FOR_TURN_MS = 180_000;

/** Parallel blocks of one plugin wait for one search instead of racing each other. */
const searches = new Map<string, Promise<SidecarFiles>>();

/**
 * Finds the sidecar of a route, or starts it. A null route is the sidecar that only reserves ports.
 * `lost` is an earlier result that no longer answers.
 */
export async function attach(
  route: Route | null,
  owner: Owner,
  options: AskOptions,
  lost?: SidecarFiles,
): Promise<SidecarFiles> {
  const routeText = JSON.stringify(route);
  const earlier = searches.get(routeText);
  if (earlier) {
    const sidecar = await earlier;
    if (sidecar !== lost) return sidecar;
    if (searches.get(routeText) !== earlier) return attach(route, owner, options, lost);
  }
  const search = findOrStart(runtimeFolder(), route, owner, options);
  searches.set(routeText, search);
  search.catch(() => searches.delete(routeText));
  return search;
}

async function startNew(folder: string, routeHash: string): Promise<SidecarFiles> {
  const sidecar = newSidecarFiles(folder, routeHash);
  const { startSidecar } = await import('./start.ts');
  await startSidecar(sidecar);
  return sidecar;
}

/** Such a route leads elsewhere for each run, however equal it looks. Any number in it that could be the port counts. */
function leadsThroughOwnTunnel(route: Route | null, ledgers: readonly Ledger[], owner: Owner): boolean {
  const numbers = new Set(JSON.stringify(route).match(/\d+/g));
  const listenAddresses = ledgers
    .flatMap((ledger) => leasesIn(ledger, owner))
    .map(({ listenAddress }) => listenAddress);
  return listenAddresses.some(({ port, onBastion }) => onBastion === undefined && numbers.has(String(port)));
}

async function findOrStart(
  folder: string,
  route: Route | null,
  owner: Owner,
  options: AskOptions,
): Promise<SidecarFiles> {
  const routeHash = hashRoute(route);
  const serves = async (sidecar: SidecarFiles, patienceMs?: number): Promise<boolean> =>
    (await ask(sidecar, 'attach', { owner, route, version: VERSION }, { ...options, patienceMs })) === true;
  const passedOver = new Set<string>();
  const find = async (): Promise<SidecarFiles | undefined> => {
    const candidates = listSidecars(folder, ['pid', 'ports']).filter(
      (one) => one.routeHash === routeHash && !passedOver.has(one.name),
    );
    const ledgers = candidates.length > 0 ? await readLedgers(folder) : [];
    const ledgerOf = ({ name }: SidecarFiles): Ledger | undefined =>
      ledgers.find(({ files }) => files.name === name);
    const isOurs = (sidecar: SidecarFiles): boolean => {
      const ledger = ledgerOf(sidecar);
      return ledger !== undefined && ledger.health !== 'gone' && runIn(ledger, owner) !== undefined;
    };
    for (const sidecar of candidates.filter(isOurs)) if (await serves(sidecar)) return sidecar;
    if (leadsThroughOwnTunnel(route, ledgers, owner)) return undefined;
    // Another job's sidecar would save a login, which is not worth waiting long for.
    for (const sidecar of candidates.filter((one) => !isOurs(one))) {
      if (ledgerOf(sidecar)?.health === 'stopped') continue;
      try {
        if (await serves(sidecar, OTHER_RUN_PATIENCE_MS)) return sidecar;
      } catch (error) {
        if (problemOf(error).code !== 'sidecar-failed') throw error;
        passedOver.add(sidecar.name);
      }
    }
    return undefined;
  };

  const failure = (cause: string): JumphostError =>
    new JumphostError({
      code: 'sidecar-failed',
      cause,
      remedy: `See the log, ${newSidecarFiles(folder, routeHash).logFile}.`,
    });
  const deadline = performance.now() + LONGEST_WAIT_FOR_TURN_MS;
  for (let starts = 0, failedStarts = 0; starts < MOST_STARTS;) {
    const running = await find();
    if (running) return running;
    const unlock = tryStartLock(folder, routeHash);
    if (!unlock) {
      if (performance.now() > deadline) {
        const wait = formatDuration(LONGEST_WAIT_FOR_TURN_MS);
        throw failure(`Other processes that were starting sidecars kept this one from starting for ${wait}.`);
      }
      await sleep(RETRY_MS.least + Math.random() * RETRY_MS.spread, undefined, { signal: options.signal });
      continue;
    }
    try {
      // The lock's last holder may have finished since the search above.
      const justStarted = await find();
      if (justStarted) return justStarted;
      const sidecar = (await claimSpare(folder, routeHash, owner)) ?? (await startNew(folder, routeHash));
      if (await serves(sidecar)) return sidecar;
      starts++;
      // One that still answers was adopted by another route with the same hash, which is progress too.
      if (!(await ask(sidecar, 'status', {}, options)) && ++failedStarts === MOST_FAILED_STARTS)
        throw failure(`The sidecar ended right after it started, ${MOST_FAILED_STARTS} times.`);
    } finally {
      unlock();
    }
  }
  throw failure(`${MOST_STARTS} sidecars were started, and none of them took this route.`);
}
