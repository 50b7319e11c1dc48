// JUMPHOST_HOSTNAME or ssh_config can lead equal settings to another bastion, so a saved plan notes where they led.
import { routesForTunnels } from '../../legs/direct/spec.ts';
import { isSshSpec, SSH } from '../../legs/ssh/spec.ts';
import { formatAddress } from '../../model/address.ts';
import type { BastionSettings } from '../../model/bastion-settings.ts';
import { JumphostError } from '../../model/problem.ts';
import type { Route } from '../../model/route.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { settingsFor } from '../../settings/leg-blocks.ts';
import { recordOf, type ResumeRecord } from './record.ts';

/** It needs no secret to be checked, so the check comes before the apply changes anything. */
export interface BoundBastion {
  /** The host and port of the last SSH hop. The user may differ between those who plan and apply. */
  readonly address: string;
  /** For a tunnel with its own settings, which has no other record. */
  readonly own?: ResumeRecord;
}

interface Router {
  route(bastion: Bastion, signal: AbortSignal): Promise<Route>;
}

async function resolveBastionAddress(
  router: Router,
  bastion: Bastion,
  signal: AbortSignal,
): Promise<string | undefined> {
  const route = await router.route(bastion, signal).catch(() => undefined);
  const legs = (route ? routesForTunnels(route) : []).flatMap(({ paths: [first = []] }) => first);
  const hop = legs.findLast(isSshSpec);
  return hop && formatAddress(hop).toLowerCase();
}

/** Undefined for a route without SSH. */
export async function identifyBastion(
  router: Router,
  bastion: Bastion,
  signal: AbortSignal,
): Promise<BoundBastion | undefined> {
  const address = await resolveBastionAddress(router, bastion, signal);
  if (address === undefined) return undefined;
  return bastion.source === 'provider'
    ? { address }
    : { address, own: { ...recordOf(bastion.settings), way: undefined } };
}

/** Throws if settings lead elsewhere now. Those that lead nowhere are reported when their tunnel opens. */
export async function checkBastions(
  router: Router,
  notes: readonly { readonly bastion?: BoundBastion; readonly record?: ResumeRecord }[],
  signal: AbortSignal,
): Promise<void> {
  for (const { bastion, record } of notes) {
    const written = (bastion?.own ?? record)?.settings;
    if (!bastion || !written) continue;
    const settings = settingsFor(SSH, written) as BastionSettings;
    const source = bastion.own ? 'bastion' : 'provider';
    const now = await resolveBastionAddress(router, { settings, source, lastLeg: SSH }, signal);
    if (now === undefined || now === bastion.address) continue;
    const cause = bastion.own ? 'ssh_config now leads' : 'The JUMPHOST_ variables and ssh_config now lead';
    throw new JumphostError({
      code: 'bastion-changed',
      cause: `The plan was made through ${bastion.address}. ${cause} to ${now}. Nothing was changed.`,
      remedy: 'Switch back to that bastion and apply the same plan, or plan again.',
    });
  }
}
