import type { MachineSettings } from '../../model/bastion-settings.ts';
import type { TunnelRequest } from '../kinds/kind.ts';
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

/** A resource's private data, and a data source's `resume`. */
export interface PrivateData {
  /** Absent when the tunnel has its own `bastion`. */
  readonly record?: ResumeRecord;
  readonly planned?: PlannedTunnel;
  /** From `machineForSavedPlan`. */
  readonly machine?: MachineSettings;
  /** From `clusterForSavedPlan`. */
  readonly cluster?: PlannedCluster;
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
