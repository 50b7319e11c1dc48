// How each tunnel of a saved plan is opened again.
import { isDeepStrictEqual } from 'node:util';
import type { BastionSettings } from '../../model/bastion-settings.ts';
import { parseDuration } from '../../model/duration.ts';
import { hasUnknown } from '../../model/schema.ts';
import type { Bastion } from '../../settings/bastion.ts';
import { settingsFor } from '../../settings/leg-blocks.ts';
import type { TunnelKind } from '../kinds/kind.ts';
import { KINDS } from '../kinds/kinds.ts';
import type { SavedOpening } from '../open.ts';
import { decodeTunnelValues, ownSettings, type TunnelValues } from '../tunnel-values.ts';
import type { SavedTunnel } from './plan-state.ts';
import { restored } from '../resume/private-data.ts';
import type { ResumeRecord } from '../resume/record.ts';
import type { SavedPlan } from './saved-plan.ts';
import { needOf } from './impact.ts';

export interface Resumable {
  readonly saved: SavedTunnel;
  readonly options: SavedOpening;
  /** Set while the route lacks settings that only ConfigureProvider brings. */
  readonly awaits?: ResumeRecord;
  /** The plan moves it to another port, perhaps because this one is held. */
  readonly movesAway?: boolean;
}

/** As the forms would see them. Throws if they do not fit the schema. */
export function savedValuesOf(kind: TunnelKind, saved: SavedTunnel): TunnelValues {
  return restored(decodeTunnelValues(kind, saved.attributes), saved.privateData);
}

/** Undefined if there is nothing to reopen. */
function resumableOf(saved: SavedTunnel, plan: SavedPlan): Resumable | undefined {
  if (saved.type === 'jumphost_close') return undefined;
  const kind = KINDS[saved.type];
  if (!kind) throw new Error('This version has no such type.');
  const values = savedValuesOf(kind, saved);
  const { id, name, enabled } = values;
  if (id === null || enabled === false) return undefined;
  // A port that the plan gives up is needed only by dependents that are destroyed through it.
  const movesAway = plan.changes.some(({ releasesId }) => releasesId === id);
  if (movesAway && (kind.request(values).listensOnBastion || needOf(saved, plan) !== 'linked'))
    return undefined;

  const written = ownSettings(kind, values);
  const own =
    typeof written === 'object' ? (settingsFor(kind.lastLeg, written) as BastionSettings) : undefined;
  const change = plan.changes.find(({ planned }) => planned?.blockId === id);
  const record = own ? undefined : (change?.record ?? saved.privateData.record);
  const settings = own ?? record?.settings;
  if (!settings) throw new Error('Its route was not recorded.');
  const machine = change ? change.machine : saved.privateData.machine;
  const bastion: Bastion = {
    settings,
    source: own ? 'bastion' : 'provider',
    lastLeg: kind.lastLeg,
    machine,
    from: 'the saved plan',
  };

  const request = kind.request(values);
  const isConfirmed =
    saved.isDataSource || (!movesAway && isDeepStrictEqual(change?.planned?.request.spec, request.spec));
  const awaits = record?.omitted.length ? record : undefined;
  const options: SavedOpening = {
    request,
    // Without its secrets the port is only reserved, until the plan's change of the tunnel brings them.
    bastion: awaits || hasUnknown(own) ? null : bastion,
    name,
    blockId: id,
    key: saved.isDataSource ? id.replace(/^data-/, '') : change?.planned?.key,
    form: saved.isDataSource ? 'data' : 'resource',
    isConfirmed,
    predecessors: saved.privateData.predecessors,
    keyMemory: { keys: saved.privateData.hostKeys },
    portWaitMs: movesAway ? 0 : parseDuration(bastion.settings.connect_timeout ?? ''),
  };
  return { saved, options, awaits, movesAway };
}

/** An entry that makes no sense costs that entry alone; `skipped` has their addresses. */
export function resumablesOf(plan: SavedPlan): { resumables: Resumable[]; skipped: string[] } {
  const skipped = [...plan.unreadable];
  const resumables = plan.tunnels.flatMap((saved) => {
    try {
      return resumableOf(saved, plan) ?? [];
    } catch {
      skipped.push(saved.address);
      return [];
    }
  });
  return { resumables, skipped };
}
