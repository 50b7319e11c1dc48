import type { Access } from './bastion-settings.ts';
import type { KeyMemory } from './host-keys.ts';
import type { LeaseState } from './ports/lease-state.ts';

/** The process of a run: Terraform, or a `jumphost` command. With its start time, a PID is never reused. */
export interface Owner {
  readonly pid: number;
  readonly startedAt: string;
  /** What the provider needs of its command line. The arguments themselves may hold secrets. */
  readonly command?: TerraformCommand;
  /** It is a plugin under `-debug`, which serves runs that do not descend from it, as `jumphost open` does. */
  readonly isDebugPlugin?: boolean;
}

export interface TerraformCommand {
  /** `plan`, `apply`, `destroy`, ... */
  readonly name: string;
  /** The saved plan that an `apply` was given. */
  readonly planFile?: string;
  readonly savesPlan: boolean;
  /** `-destroy` or `-refresh-only`: resources are refreshed, but their configuration is not planned. */
  readonly skipsConfiguration: boolean;
  /** `refresh` or `-refresh-only`. Unlike a destroy, it never shows the provider a resource's configuration. */
  readonly onlyRefreshes?: boolean;
  /** `-input=false` or `TF_INPUT=0`. */
  readonly refusesInput?: boolean;
}

export function isSameOwner(one: Owner, other: Owner): boolean {
  return one.pid === other.pid && one.startedAt === other.startedAt;
}

/** `planned` is a resource whose port is in no state yet. `open` and `exec` are the commands of those names. */
export type LeaseForm = 'data' | 'resource' | 'planned' | 'ephemeral' | 'open' | 'exec';

/** The plugin process that asks for a lease. Terraform starts a new one for each phase and alias. */
export interface Plugin {
  readonly pid: number;
  /** From `sharedClock`. */
  readonly startedAt: number;
}

/** One block's use of a port during one run. It holds no secret. */
export interface Lease {
  readonly owner: Owner;
  /** Stands for the block, whose address Terraform never tells a provider. Equal data sources have one. */
  readonly blockId: string;
  /** The block's `name`, for messages. */
  readonly name?: string;
  readonly form: LeaseForm;
  readonly state: LeaseState;
  /** Whom this lease lets connect to the port. */
  readonly access: Access;
  /** From `tunnelKey`, with the settings as the HCL writes them. */
  readonly key: string;
  /** `chosen` by the provider in this run, `recorded` in the state, or else `configured` or in a saved plan. */
  readonly portSource: 'chosen' | 'recorded' | 'configured';
  readonly plugin: Plugin;
  /** A digest of the route's settings less their secrets. */
  readonly settingsDigest?: string;
  /** The ids of the resources that this one has replaced on the port. A failed apply may have left them deposed. */
  readonly predecessors?: readonly string[];
  /** A reservation for which no connection should wait. */
  readonly routeNeverArrives?: boolean;
  readonly keyMemory?: KeyMemory;
}

export function isCommand({ form }: Pick<Lease, 'form'>): boolean {
  return form === 'open' || form === 'exec';
}
