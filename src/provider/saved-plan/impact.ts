// What a saved plan's apply stands to lose by a tunnel that does not work.
import { isDeepStrictEqual } from 'node:util';
import { blockAddressOf, isOurs } from './addresses.ts';
import type { Core } from './core.ts';
import type { SavedChange } from './plan-changes.ts';
import type { SavedTunnel } from './plan-state.ts';
import type { SavedPlan } from './saved-plan.ts';

/**
 * `linked`: it changes something that the state links to the tunnel. `new`: it creates or reads something, of
 * which the state can say nothing yet. `unlinked`: it changes only other things.
 */
export type Need = 'linked' | 'new' | 'unlinked';

/** Another tunnel, or a `jumphost_close`, connects to nothing of this tunnel's. */
function changesOfOthers({ changes }: SavedPlan): SavedChange[] {
  return changes.filter(({ action, provider }) => action !== 'none' && !isOurs(provider));
}

export function changesAnythingElse(plan: SavedPlan): boolean {
  return plan.invokesActions || changesOfOthers(plan).length > 0;
}

/** Whether the apply calls ConfigureProvider for this configuration, or by default for any of this provider's. */
export function isConfigured({ changes }: SavedPlan, core: Core, configuration?: string): boolean {
  const matches = (provider: string): boolean =>
    configuration === undefined || configuration === provider || configuration.startsWith(`${provider}[`);
  return (
    core.isRecent ||
    changes.some(({ action, provider }) => action !== 'none' && isOurs(provider) && matches(provider))
  );
}

export function changeOf({ address }: SavedTunnel, { changes }: SavedPlan): SavedChange | undefined {
  return changes.find((change) => change.address === address && change.action !== 'none');
}

export function needOf(tunnel: SavedTunnel, plan: SavedPlan): Need {
  const block = blockAddressOf(tunnel.address);
  const changes = changesOfOthers(plan);
  const linked = changes.filter(({ address }) => plan.dependencies.get(blockAddressOf(address))?.has(block));
  // Once a tunnel has left the configuration, only what is deleted along with it still goes through it.
  if (changeOf(tunnel, plan)?.action === 'delete')
    return linked.some(({ action }) => action === 'delete') ? 'linked' : 'unlinked';
  if (linked.length > 0) return 'linked';
  // `-target` takes along what its targets depend on, and a plan lists even those resources that stay as they are.
  if (plan.isTargeted && !plan.changes.some(({ address }) => address === tunnel.address)) return 'unlinked';
  const bringsNew = changes.some(({ action }) => action === 'create' || action === 'read');
  return bringsNew || plan.invokesActions ? 'new' : 'unlinked';
}

/** Whether the plan changes the tunnel, its route, or anything that it waits for, such as the bastion or a key. */
export function planMayRepair(
  tunnel: SavedTunnel,
  plan: SavedPlan,
  previous: readonly SavedTunnel[],
): boolean {
  const mends = ({ action }: SavedChange): boolean => action !== 'none' && action !== 'delete';
  const own = plan.changes.find(({ address }) => address === tunnel.address);
  if (own && mends(own)) return true;

  const upstream = plan.dependencies.get(blockAddressOf(tunnel.address));
  if (plan.changes.some((change) => mends(change) && upstream?.has(blockAddressOf(change.address))))
    return true;

  // A changed provider block is no change of the tunnel's to Terraform.
  const before = previous.find(({ address }) => address === tunnel.address)?.privateData.record;
  return before !== undefined && !isDeepStrictEqual(before, own?.record ?? tunnel.privateData.record);
}

/** Whether the tunnel logged in while the plan was made. */
export function sawKeys(
  { isDataSource, address, privateData }: SavedTunnel,
  { changes }: SavedPlan,
): boolean {
  if (isDataSource) return privateData.hostKeys !== undefined;
  return changes.some((change) => change.address === address && change.sawKeys);
}
