import { leasesOfRun } from '../../control/tunnels.ts';
import { isSameTunnel, type Table } from '../../model/ports/table.ts';
import { portNotHandedOver } from '../../model/ports/wording.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { tellOfBlock } from '../leases.ts';
import { countAskingFor, predecessorsAt } from './succession.ts';

async function leasesOnPort(context: ProviderContext, port: number): Promise<Table> {
  return leasesOfRun(await context.owner(), ({ listenAddress }) => listenAddress.port === port);
}

/**
 * Follows the apply of a resource in a saved plan. With create_before_destroy the old resources are deleted only
 * after the new dependents have used the port, so they have to give way before that.
 */
export async function handPortOver(
  context: ProviderContext,
  { id, port }: { readonly id: string; readonly port: number },
  call: Call,
): Promise<void> {
  const changes = (await context.savedPlan())?.changes ?? [];
  const predecessors = predecessorsAt(changes, port);
  if (predecessors.length === 0) return;

  const leases = await leasesOnPort(context, port);
  const arrived = leases.filter(({ lease }) => lease.form === 'resource' && lease.state === 'configured');
  if (new Set(arrived.map(({ lease }) => lease.blockId)).size >= countAskingFor(changes, port)) {
    for (const blockId of predecessors)
      await tellOfBlock(context, 'mark', { blockId, event: 'successor-ready' }, call);
    return;
  }

  const own = arrived.find(({ lease }) => lease.blockId === id);
  const old = leases.filter(
    ({ lease }) => predecessors.includes(lease.blockId) && lease.state !== 'replaced',
  );
  const inTheWay = own && old.find((held) => !isSameTunnel(own, held));
  if (inTheWay) call.report(diagnosticOf('warning', portNotHandedOver(inTheWay)));
}

/** The resources that have given this port to the one with `id`, and that a failed apply would leave deposed. */
export async function predecessorsOnPort(
  context: ProviderContext,
  { id, port }: { readonly id: string; readonly port: number },
): Promise<string[] | undefined> {
  const leases = (await leasesOnPort(context, port)).map(({ lease }) => lease);
  const earlier = leases.flatMap(({ predecessors = [] }) => predecessors);
  const given = leases.filter(
    ({ blockId, state }) => blockId !== id && (state === 'replaced' || earlier.includes(blockId)),
  );
  return given.length > 0 ? [...new Set(given.map(({ blockId }) => blockId))] : undefined;
}
