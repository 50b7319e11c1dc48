// The part of resuming a saved plan that has to wait for ConfigureProvider.
import { isDeepStrictEqual } from 'node:util';
import { awaitAliases } from '../../control/await-aliases.ts';
import type { BastionSettings } from '../../model/bastion-settings.ts';
import type { Call } from '../../plugin/provider.ts';
import type { Bastion } from '../../settings/bastion.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { KINDS } from '../kinds/kinds.ts';
import { settingsFor } from '../../settings/leg-blocks.ts';
import { knownSettings } from '../tunnel-values.ts';
import { matcherOf, recordFor, recordOf } from '../resume/record.ts';
import { type Resumable, resumablesOf } from './resumables.ts';
import type { SavedPlan } from './saved-plan.ts';
import { changesAnythingElse } from './impact.ts';
import { type RouteFailure, reportFailures } from './try-routes.ts';
import { blockHasChanged, equalAliases } from './warnings.ts';
import { reopen } from './reopen.ts';

/** Aliases with equal records cannot be told apart, which is harmless only if their secrets are equal too. */
async function allAgree(
  context: ProviderContext,
  bastion: Bastion,
  count: number,
  { signal }: Call,
): Promise<boolean> {
  if (count === 1) return true;
  const aliases = { owner: await context.owner(), providerBlock: JSON.stringify(recordFor(bastion)), count };
  return awaitAliases(await context.route(bastion, signal), aliases, signal);
}

/**
 * Gives the provider block's secrets to the tunnels that wait for them. ConfigureProvider does not know its
 * alias, so it goes by the recorded settings.
 */
export async function completeSavedPlan(
  context: ProviderContext,
  providerBlock: object,
  call: Call,
): Promise<void> {
  const plan = await context.savedPlan();
  if (!plan) return;
  for (const lastLeg of new Set(Object.values(KINDS).map((kind) => kind.lastLeg))) {
    const settings = knownSettings(settingsFor(lastLeg, providerBlock));
    if (settings) await complete(context, plan, { settings, source: 'provider', lastLeg }, call);
  }
}

/** The tunnels of a block that has lost a secret since the plan, as an ephemeral variable or a file can. */
function leftWaiting(tunnels: readonly Resumable[], settings: BastionSettings): RouteFailure[] {
  const now = recordOf(settings);
  // The block is then another alias's, as it was.
  if (tunnels.some(({ saved }) => isDeepStrictEqual(saved.privateData.record, now))) return [];
  return tunnels.flatMap((tunnel) => {
    const { awaits } = tunnel;
    const isAlike = awaits && isDeepStrictEqual(awaits.settings, now.settings);
    return isAlike ? [{ tunnels: [tunnel], problem: blockHasChanged(awaits, now) }] : [];
  });
}

async function complete(
  context: ProviderContext,
  plan: SavedPlan,
  bastion: Bastion,
  call: Call,
): Promise<void> {
  const { settings, lastLeg } = bastion;
  const candidates = resumablesOf(plan).resumables.filter(
    ({ saved }) => KINDS[saved.type]?.lastLeg === lastLeg,
  );
  const inPlan = [...candidates.map(({ awaits }) => awaits), ...plan.changes.map(({ record }) => record)];
  const isOurs = matcherOf(recordOf(settings), inPlan);
  const waiting = candidates.filter(({ awaits }) => isOurs(awaits));
  const changing = plan.changes.filter(({ record }) => isOurs(record));
  if (waiting.length === 0) {
    if (changing.length === 0 && changesAnythingElse(plan))
      reportFailures(leftWaiting(candidates, settings), plan, { hasBegun: true }, call);
    return;
  }
  const aliases = new Set(waiting.map(({ saved }) => saved.provider));
  // A change does not say which instance of a provider with `for_each` it belongs to.
  for (const { provider } of changing) {
    if (![...aliases].some((alias) => alias.startsWith(`${provider}[`))) aliases.add(provider);
  }
  if (!(await allAgree(context, bastion, aliases.size, call))) {
    call.report(diagnosticOf('warning', equalAliases([...aliases])));
    return;
  }
  const completed = waiting.map((tunnel) => ({
    ...tunnel,
    options: { ...tunnel.options, bastion, suppliesSecrets: true },
  }));
  reportFailures(await reopen(context, plan, completed, call), plan, { hasBegun: true }, call);
}
