import { leasesOfRun } from '../../control/tunnels.ts';
import { compareRows } from '../../model/ports/table.ts';
import { portNotHandedOver } from '../../model/ports/wording.ts';
import type { Call } from '../../plugin/provider.ts';
import type { ProviderContext } from '../context.ts';
import { diagnosticOf } from '../diagnostics.ts';
import { release } from '../open.ts';
import { countAskingFor, predecessorsAt } from './succession.ts';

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

  const rows = (await leasesOfRun(await context.owner())).filter(({ place }) => place.port === port);
  const arrived = rows.filter(({ lease }) => lease.form === 'resource' && lease.origin === 'configuration');
  if (new Set(arrived.map(({ lease }) => lease.blockId)).size >= countAskingFor(changes, port)) {
    for (const predecessor of predecessors) await release(context, predecessor, 'replaced', call);
    return;
  }

  const own = arrived.find(({ lease }) => lease.blockId === id);
  const old = rows.filter(({ lease }) => predecessors.includes(lease.blockId) && lease.origin !== 'replaced');
  const inTheWay = own && old.find((row) => compareRows(own, row) !== 'same');
  if (inTheWay) call.report(diagnosticOf('warning', portNotHandedOver(inTheWay)));
}
