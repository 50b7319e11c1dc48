import type { HostKeys } from '../../model/host-keys.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { kindsInUse } from '../../settings/leg-blocks.ts';
import type { ProviderContext } from '../context.ts';
import { identifyBastion } from './bastion.ts';
import { identifyLeg } from './leg-identity.ts';
import type { RouteNotes } from './private-data.ts';
import { recordFor } from './record.ts';
import { originOf } from './relocate.ts';

export function machineNoteOf({ configured }: ProviderContext): RouteNotes['machine'] {
  const { access, direct } = configured?.machine ?? {};
  return access || typeof direct === 'boolean' ? { access, direct } : undefined;
}

/** They are the same whether or not a plan is being saved, so that a refresh finds a change only where there is one. */
export async function notesOn(
  context: ProviderContext,
  bastion: Bastion,
  hostKeys: HostKeys | undefined,
  signal: AbortSignal,
): Promise<RouteNotes> {
  const names = Object.keys(hostKeys ?? {}).sort();
  const carrier = kindsInUse(bastion, context.machine).find(({ name }) => name !== bastion.lastLeg);
  return {
    record: recordFor(bastion),
    hostKeys:
      names.length > 0 ? Object.fromEntries(names.map((name) => [name, hostKeys?.[name] ?? ''])) : undefined,
    machine: machineNoteOf(context),
    bastion: await identifyBastion(context, bastion, signal),
    cluster: await identifyLeg(bastion, context.machine),
    carrier: carrier && (await identifyLeg(bastion, context.machine, carrier.name)),
    origin: originOf(bastion.settings, context.machine),
  };
}
