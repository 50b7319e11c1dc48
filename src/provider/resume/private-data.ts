import type { MachineSettings } from '../../model/bastion-settings.ts';
import type { HostKeys } from '../../model/host-keys.ts';
import type { Attributes } from '../../model/schema.ts';
import type { TunnelRequest } from '../kinds/kind.ts';
import type { BoundBastion } from './bastion.ts';
import type { PlannedCluster } from './cluster.ts';
import { asRecord, type ResumeRecord } from './record.ts';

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
    description: 'Opaque. It has the host keys, and lets a saved plan reopen the tunnel. It holds no secret.',
  },
} as const satisfies Attributes;

/** What `resume` holds. It is in users' states, so later versions must go on reading it. */
export interface RouteNotes {
  /** Absent when the tunnel has its own `bastion`. */
  readonly record?: ResumeRecord;
  readonly hostKeys?: HostKeys;
  /** A saved plan reopens its tunnels before the provider block arrives. Values from the environment are never kept. */
  readonly machine?: MachineSettings;
  readonly bastion?: BoundBastion;
  readonly cluster?: PlannedCluster;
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

export function encodePrivateData(data: PrivateData): string {
  return JSON.stringify(data);
}

/** Private data only ever helps, so what cannot be read counts as empty. */
export function decodePrivateData(text: unknown): PrivateData {
  try {
    const data = JSON.parse(String(text)) as PrivateData;
    return { ...data, record: asRecord(data.record) };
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
