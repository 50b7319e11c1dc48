import type { MachineSettings } from '../../model/bastion-settings.ts';
import type { HostKeys } from '../../model/host-keys.ts';
import type { Attributes } from '../../model/schema.ts';
import { currentMachine } from '../../system/machine.ts';
import type { TunnelRequest } from '../kinds/kind.ts';
import { OWN_SETTINGS, type SecretNotes, withStoredSecrets } from '../secrets.ts';
import type { BoundBastion } from './bastion.ts';
import type { PlannedIdentity } from './leg-identity.ts';
import { asRecord, type ResumeRecord } from './record.ts';
import { type RecordedFolders, relocated } from './relocate.ts';

/** What a plan settled for a resource, which its apply would otherwise not know. */
export interface PlannedTunnel {
  /** The resource's `id`, or for a new one its planned lease. */
  readonly blockId: string;
  readonly key: string;
  /** With the port that was planned. */
  readonly request: TunnelRequest;
  /** The state does not have this port for it: the resource is new, was disabled, or moves. */
  readonly isNew: boolean;
  /** The route's `connect_timeout`. */
  readonly portWaitMs: number;
}

export const RESUME = {
  resume: {
    type: 'string',
    presence: 'computed',
    sensitive: true,
    description:
      'Opaque. It has the host keys, and lets a saved plan reopen the tunnel. It holds no secret, unless ' +
      '`store_secrets` is set.',
  },
} as const satisfies Attributes;

/** What `resume` holds. It is in users' states, so later versions must go on reading it. */
export interface RouteNotes extends SecretNotes {
  /** Absent when the tunnel has its own `bastion`. */
  readonly record?: ResumeRecord;
  readonly hostKeys?: HostKeys;
  /** A saved plan reopens its tunnels before the provider block arrives. Values from the environment are never kept. */
  readonly machine?: MachineSettings;
  readonly bastion?: BoundBastion;
  /** Of the last leg, which may also be a cloud's. */
  readonly cluster?: PlannedIdentity;
  /** The same for the cloud's leg beneath the last one. */
  readonly carrier?: PlannedIdentity;
  /** Of the paths in these notes, and in the tunnel's own settings. */
  readonly origin?: RecordedFolders;
}

/** A resource's private data. In a state it has only `predecessors`, and before version 0.3 also `record`. */
export interface PrivateData extends RouteNotes {
  readonly planned?: PlannedTunnel;
  /** The plan has logged in, and so `hostKeys` are current. */
  readonly sawKeys?: boolean;
  /** As in a `KeyMemory`. */
  readonly outdatedHops?: readonly string[];
  readonly renewedHops?: readonly string[];
  /** The `id` of the resource whose port this plan gives up. */
  readonly releasesId?: string;
  /** The resource's `id`, if the configuration sets the very port that it has. A replacement may then take that. */
  readonly pinnedId?: string;
  /** The `pinnedId` of the resource that this one replaces. */
  readonly succeedsId?: string;
  /** The port that it will ask for, if its settings are known only after apply. `any` if that is unknown too. */
  readonly unsettledPort?: number | 'any';
  /** As in its lease. */
  readonly predecessors?: readonly string[];
}

/** Those of its parts that may hold paths. */
function withPathsMoved(data: PrivateData, move: <Part>(part: Part) => Part): PrivateData {
  const { record, bastion, cluster } = data;
  return { ...data, ...move({ record, bastion, cluster }) };
}

/** Paths are written as they would be at `origin`, and in a fixed order, so that a refresh on another machine changes nothing. */
export function encodePrivateData(data: PrivateData): string {
  const { origin } = data;
  const moved = origin
    ? withPathsMoved(data, (part) => relocated(part, currentMachine(), origin, () => true))
    : data;
  return JSON.stringify(
    Object.fromEntries(Object.entries(moved).sort(([one], [other]) => (one < other ? -1 : 1))),
  );
}

/** Private data only ever helps, so what cannot be read counts as empty. */
export function decodePrivateData(text: unknown): PrivateData {
  try {
    const parsed = JSON.parse(String(text)) as PrivateData;
    const data = { ...parsed, record: asRecord(parsed.record) };
    const { origin } = data;
    return origin ? withPathsMoved(data, (part) => relocated(part, origin, currentMachine())) : data;
  } catch {
    return {};
  }
}

/** All that a state has of a tunnel besides its settings. */
export function decodeStored(resume: unknown, privateText: unknown): PrivateData {
  const { record, predecessors } = decodePrivateData(privateText);
  const notes = decodePrivateData(resume);
  return { ...notes, record: notes.record ?? record, predecessors };
}

/** A state's values as this machine can use them: with the secrets that it has, and with this machine's paths. */
export function restored<Values extends object>(state: Values, notes: RouteNotes): Values {
  const values = withStoredSecrets(state, notes);
  if (!notes.origin) return values;
  const own = Object.entries(values).filter(([name]) => name in OWN_SETTINGS);
  return { ...values, ...relocated(Object.fromEntries(own), notes.origin, currentMachine()) };
}
