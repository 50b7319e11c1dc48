import type { Diagnostic } from '../../plugin/diagnostic.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { reserve } from '../open.ts';
import { checkBastions } from '../resume/bastion.ts';
import { checkLegIdentities } from '../resume/leg-identity.ts';
import { askVersion, type Core, coreOf } from './core.ts';
import { canWarnAtOnce, warnAtConfigure, warnOnStandardError } from './early-warnings.ts';
import { resolvePlannedRoute } from './planned-route.ts';
import type { SavedTunnel } from './plan-state.ts';
import type { RouteNotes } from '../resume/private-data.ts';
import { matcherOf, type ResumeRecord } from '../resume/record.ts';
import { type Resumable, resumablesOf } from './resumables.ts';
import type { SavedPlan } from './saved-plan.ts';
import { changesAnythingElse, isConfigured, needOf } from './impact.ts';
import { creationsWithKey } from './succession.ts';
import { checkKeysOfNewRoutes, type RouteFailure, reportFailures } from './try-routes.ts';
import { blockNotPassedOn, unreadableParts } from './warnings.ts';
import { about, reopen, tryOpening } from './reopen.ts';

/** Marks a tunnel whose settings only a ConfigureProvider brings, where none will come. */
function markUnconfigurable(tunnel: Resumable, plan: SavedPlan, core: Core): Resumable {
  const routeNeverArrives = tunnel.awaits !== undefined && !isConfigured(plan, core, tunnel.saved.provider);
  return { ...tunnel, options: { ...tunnel.options, routeNeverArrives } };
}

function neverCompleted(tunnels: readonly Resumable[], plan: SavedPlan, core: Core): RouteFailure[] {
  if (!changesAnythingElse(plan)) return [];
  return tunnels.flatMap((tunnel) =>
    tunnel.awaits && tunnel.options.routeNeverArrives
      ? [{ tunnels: [tunnel], problem: blockNotPassedOn(tunnel.awaits, core) }]
      : [],
  );
}

/**
 * Where the plan's routes led. The state's notes on a tunnel that was not refreshed are of an earlier run, so those of
 * its change come first, and a targeted plan is not held to those of a tunnel that it leaves out.
 */
function notesOf(plan: SavedPlan): RouteNotes[] {
  const planned = new Set<unknown>(plan.changes.flatMap((change) => change.planned?.blockId ?? []));
  const listed = new Set(plan.changes.map(({ address }) => address));
  const isUsed = (tunnel: SavedTunnel): boolean =>
    !plan.isTargeted || listed.has(tunnel.address) || needOf(tunnel, plan) === 'linked';
  const others = plan.tunnels.filter((tunnel) => !planned.has(tunnel.attributes.id) && isUsed(tunnel));
  return [...plan.changes, ...others.map(({ privateData }) => privateData)];
}

/** Listens again on the ports of a saved plan, since its apply reads no data source and refreshes nothing. */
export async function resumeSavedPlan(context: ProviderContext, call: Call): Promise<void> {
  const plan = await context.savedPlan();
  if (!plan) return;
  const { signal } = call;
  const notes = notesOf(plan);
  await checkBastions(context, notes, signal);
  await checkLegIdentities(
    notes.flatMap(({ cluster, carrier }) => [cluster ?? [], carrier ?? []].flat()),
    context.machine,
  );
  const findings: Diagnostic[] = [];
  const early: Call = { signal, report: (one) => findings.push(one) };
  const core = coreOf(
    plan.coreVersion || (await askVersion(await context.owner())),
    await context.isOpenTofu(),
  );
  const resumables = resumablesOf(plan).resumables.map((tunnel) => markUnconfigurable(tunnel, plan, core));
  const failures = await reopen(context, plan, resumables, early);

  await checkKeysOfNewRoutes(context, plan, signal);

  // Afterwards, since a new resource may be about to take the port of an old one.
  await Promise.all(
    plan.changes.map(async (change) => {
      const { planned } = change;
      if (!planned?.isNew) return;
      const reservedIn = await resolvePlannedRoute(context, change, signal);
      await tryOpening((named) => reserve(context, planned, reservedIn, named), about('A new tunnel', early));
    }),
  );

  failures.push(...neverCompleted(resumables, plan, core));
  const cannotWarn = failures.length > 0 && !isConfigured(plan, core) && !(await canWarnAtOnce(context));
  reportFailures(failures, plan, { hasBegun: false, cannotWarn }, early);
  const errors = findings.filter(({ severity }) => severity === 'error');
  for (const error of errors) call.report(error);
  if (errors.length > 0) return;

  if (isConfigured(plan, core)) {
    for (const warning of findings) await warnAtConfigure(context, warning, signal);
  } else {
    const unreadable = (await unreadableParts(context)).map((problem) => diagnosticOf('warning', problem));
    for (const warning of [...unreadable, ...findings]) await warnOnStandardError(context, warning, signal);
  }
}

/** The apply plans a new resource again, and has to arrive at the port that the saved plan shows. */
export async function portInSavedPlan(
  context: ProviderContext,
  key: string,
  record?: ResumeRecord,
): Promise<number | null> {
  const changes = (await context.savedPlan())?.changes ?? [];
  const candidates = creationsWithKey(changes, key);
  const isOurs = matcherOf(
    record,
    candidates.map((one) => one.record),
  );
  const change = candidates.find((one) => isOurs(one.record));
  return change?.planned?.request.listenPort ?? null;
}

export { completeSavedPlan } from './complete.ts';
