import { routeForTunnel } from '../../legs/direct/spec.ts';
import type { Route } from '../../model/route.ts';
import type { ProviderContext } from '../context.ts';
import { KINDS } from '../kinds/kinds.ts';
import { typeOf } from './addresses.ts';
import type { SavedChange } from './plan-changes.ts';

/** The route of a tunnel that a saved plan makes or changes. Null if the plan lacks a part of it, such as a secret. */
export async function resolvePlannedRoute(
  context: ProviderContext,
  { address, planned, bastion, record, machine }: SavedChange,
  signal: AbortSignal,
): Promise<Route | null> {
  const { settings, omitted } = bastion?.own ?? record ?? {};
  const lastLeg = KINDS[typeOf(address)]?.lastLeg;
  if (!planned || !settings || omitted?.length || !lastLeg) return null;
  return context.route({ settings, source: record ? 'provider' : 'bastion', lastLeg, machine }, signal).then(
    (whole) => routeForTunnel(whole, planned.request.spec),
    () => null,
  );
}
