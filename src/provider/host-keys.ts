// What a block brings to the sidecar of the host keys that it remembers, and what it takes back into the state.
import { tryRoute } from '../control/trial.ts';
import type { LeaseFilter } from '../control/ledger-format.ts';
import { leasesOfRun } from '../control/tunnels.ts';
import { routeForTunnel, routesForTunnels } from '../legs/direct/spec.ts';
import { isSshSpec, lookupName, type SshSpec } from '../legs/ssh/spec.ts';
import { type HostKeys, type KeyMemory, keysWhere } from '../model/host-keys.ts';
import type { Lease } from '../model/lease.ts';
import { JumphostError } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import { type Draft, UNKNOWN, type Unknown } from '../model/schema.ts';
import type { Trial } from '../model/trial.ts';
import type { TunnelSpec } from '../model/tunnel.ts';
import type { BASTION_ATTRIBUTES } from '../settings/bastion-attributes.ts';
import { isAlive } from '../system/processes/processes.ts';
import type { ProviderContext } from './context.ts';

/** A bastion that is gone, or not there yet, holds up a plan no longer than this. */
export const SHORT_WAIT_MS = 5000;

/** Those whose keys a state keeps. With `direct`, they include the hops that this machine leaves out. */
function rememberedHopsOf(routes: readonly Route[]): SshSpec[] {
  const hops = routes.flatMap(({ paths }) => paths.flat()).filter(isSshSpec);
  return hops.filter(({ trust }) => trust.policy === 'remember');
}

function keysOfRoute(keys: HostKeys, route: Route): HostKeys {
  const names = rememberedHopsOf(routesForTunnels(route)).map(lookupName);
  return keysWhere(keys, (name) => names.includes(name));
}

/** What to remember after a login that showed `seen`. A hop that has left the route is forgotten. */
export function keysAfterLogin(
  remembered: HostKeys | undefined,
  seen: HostKeys | undefined,
  route: Route,
): HostKeys | undefined {
  if (Object.keys(seen ?? {}).length === 0) return remembered;
  return { ...keysOfRoute(remembered ?? {}, route), ...seen };
}

/** The apply of a saved plan holds every block to the keys that the plan was made with. */
export async function withPlannedKeys(
  context: ProviderContext,
  memory: KeyMemory,
  route: Route | null,
): Promise<KeyMemory> {
  const plan = await context.savedPlan();
  if (!plan || !route) return memory;
  const outdated = plan.outdatedHops.filter((name) => !memory.renewed?.includes(name));
  return {
    ...memory,
    keys: { ...memory.keys, ...keysOfRoute(plan.hostKeys, route) },
    outdated,
    isFromPlan: true,
  };
}

function isPinnedOtherwise({ trust: { pinned } }: SshSpec, key: string): boolean {
  return pinned !== undefined && !pinned.includes(key);
}

interface RememberingTunnel {
  readonly route: Route;
  readonly spec: TunnelSpec;
  readonly keys?: HostKeys;
}

async function tryLogin(
  context: ProviderContext,
  { route, spec, keys = {} }: RememberingTunnel,
  signal: AbortSignal,
): Promise<Trial | undefined> {
  const terms = {
    targets: [],
    timeoutMs: Math.min(SHORT_WAIT_MS, route.connectTimeoutMs),
    keyMemory: { keys, keepsNewKeys: true },
  };
  return tryRoute(routeForTunnel(route, spec), await context.owner(), terms, signal);
}

/**
 * A refresh is the only call that writes to the state of a tunnel with no change. So it logs in if the state lacks a key,
 * or `host_key` names another. A failure is left for the plan to report.
 */
export async function refreshKeys(
  context: ProviderContext,
  tunnel: RememberingTunnel,
  signal: AbortSignal,
): Promise<HostKeys | undefined> {
  const { route, spec, keys } = tunnel;
  const isUpToDate = rememberedHopsOf([routeForTunnel(route, spec)]).every((hop) => {
    const key = keys?.[lookupName(hop)];
    return key !== undefined && !isPinnedOtherwise(hop, key);
  });
  return isUpToDate ? keys : keysAfterLogin(keys, (await tryLogin(context, tunnel, signal))?.hostKeys, route);
}

/**
 * Terraform deletes a resource before it makes the replacement. If that then failed, the state would have lost the keys,
 * and the next run would trust whoever answers. So this throws unless the login works, or `host_key` has the keys.
 */
export async function checkReplacement(
  context: ProviderContext,
  tunnel: RememberingTunnel,
  signal: AbortSignal,
): Promise<void> {
  const { route, spec, keys } = tunnel;
  const reliesOnState = rememberedHopsOf([routeForTunnel(route, spec)]).some(
    (hop) => hop.trust.pinned === undefined && keys?.[lookupName(hop)] !== undefined,
  );
  const problem = reliesOnState ? (await tryLogin(context, tunnel, signal))?.login : undefined;
  if (!problem) return;
  const why =
    'The plan replaces this tunnel, and a replacement that fails would take the host key out of the state. So the ' +
    'login has to work now, unless `host_key` is set.';
  throw new JumphostError({ ...problem, remedy: `${problem.remedy}\n\n${why}` });
}

type PartialBastionDraft = Partial<Draft<typeof BASTION_ATTRIBUTES>>;

function hasUnknownAddress(
  { setting: [first, index] = [] }: SshSpec,
  written: PartialBastionDraft | Unknown,
): boolean {
  const via = written === UNKNOWN ? UNKNOWN : written.via;
  const hop = first === 'via' && via !== UNKNOWN ? via?.[Number(index)] : first === 'via' ? UNKNOWN : written;
  return hop === UNKNOWN || hop?.hostname === UNKNOWN;
}

/** The hops of the state's route whose `hostname` the apply decides anew, as when it replaces the bastion. */
export function outdatedHopsOf(route: Route, written: object | Unknown): string[] | undefined {
  const hops = rememberedHopsOf(routesForTunnels(route));
  const outdated = hops.filter((hop) => hop.setting && hasUnknownAddress(hop, written));
  return outdated.length > 0 ? [...new Set(outdated.map(lookupName))] : undefined;
}

/**
 * For the plan that an apply makes again: what the first plan found outdated. A new resource has no `id` to find that by,
 * and goes by the other blocks of the run.
 */
export async function renewedHops(context: ProviderContext, id?: string): Promise<string[] | undefined> {
  const plan = await context.savedPlan();
  const namesIn = ({ blockId, plugin, keyMemory }: Lease): readonly string[] => {
    const { outdated = [], renewed = [] } = keyMemory ?? {};
    if (id !== undefined) return blockId === id ? outdated : [];
    // While the plugin that found a hop outdated runs, it is still the first plan.
    return outdated.length > 0 && !isAlive(plugin.pid) ? outdated : renewed;
  };
  const hasNames: LeaseFilter = ({ lease }) => namesIn(lease).length > 0;
  const names =
    plan?.outdatedHops ??
    (await leasesOfRun(await context.owner(), hasNames)).flatMap(({ lease }) => namesIn(lease));
  return names.length > 0 ? [...new Set(names)] : undefined;
}
