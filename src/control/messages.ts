import type { Target } from '../model/address.ts';
import type { HostKeys, KeyMemory } from '../model/host-keys.ts';
import type { Lease, Owner } from '../model/lease.ts';
import type { BlockEvent } from '../model/ports/lease-state.ts';
import type { ClaimTerms } from '../model/ports/rule.ts';
import type { ClaimRefusal } from '../model/ports/wording.ts';
import type { Problem } from '../model/problem.ts';
import type { Route } from '../model/route.ts';
import type { Trial, TrialTerms } from '../model/trial.ts';
import type { ListenAddress, Traffic, TunnelSpec } from '../model/tunnel.ts';

/** Raise it with any change to these messages, or to the ledger. */
export const PROTOCOL_VERSION = 6;

export interface Readiness {
  readonly timeoutMs: number;
  readonly checkTarget: boolean;
  /** Otherwise a failure is a warning, and the tunnel stays. */
  readonly required: boolean;
}

export interface OpenRequest extends ClaimTerms {
  readonly lease: Lease;
  readonly spec: TunnelSpec;
  /** With no port, the sidecar chooses one. */
  readonly listenAddress: Omit<ListenAddress, 'port'> & { readonly port?: number };
  /** It only keeps the port. Always so in the sidecar that has no route. */
  readonly isReservation?: boolean;
  /** Absent: only listen, and dial at the first connection. */
  readonly readiness?: Readiness;
  /** Decides the first choice of port. Default: the lease's key. */
  readonly portSeed?: string;
  /** Ports not to choose, since the state is known to have them. */
  readonly avoid?: readonly number[];
}

export interface Opened {
  readonly port: number;
  /** Set if the port is not the first choice. `heldBy` is absent if that is held by another program. */
  readonly missed?: { readonly port: number; readonly heldBy?: string };
  /** Why the tunnel is not usable, if its readiness was not required. */
  readonly unready?: Problem;
  /** Those that the hops showed, if the tunnel was asked to be ready and is. */
  readonly hostKeys?: HostKeys;
}

export type OpenResult = Opened | ClaimRefusal;

/** Names the leases of one block. */
export interface BlockOfRun {
  readonly owner: Owner;
  readonly blockId: string;
}

export interface TunnelStatus extends Readonly<Traffic> {
  readonly kind: TunnelSpec['kind'];
  readonly listen: string;
  readonly port: number;
  readonly target: string;
  /** The `id` of each block that uses it. */
  readonly ids: readonly string[];
  readonly provisional: boolean;
  readonly openConnections: number;
  readonly totalConnections: number;
}

export interface SidecarStatus extends Readonly<Traffic> {
  readonly pid: number;
  readonly version: string;
  /** Null for the sidecar that only reserves ports. */
  readonly route: string | null;
  /** The far end of the link, which tells a fallback from the first bastion. Null while there is no link. */
  readonly inUse: string | null;
  readonly state: string;
  /** When the time of `jumphost login` is up, in ISO 8601. */
  readonly loginUntil: string | null;
  readonly owners: readonly Owner[];
  readonly tunnels: readonly TunnelStatus[];
  /** What a dial, or the check of a target, is waiting for, as a sentence. */
  readonly waitingFor?: string;
  readonly lastError: (Problem & { readonly at: string }) | null;
  readonly logFile: string;
}

export interface LoginRequest {
  readonly owner: Owner;
  readonly timeoutMs: number;
  /** How long to keep the login, from when it has passed. */
  readonly forMs: number;
  readonly keyMemory: KeyMemory;
  /** It must answer, or the login is not kept. */
  readonly target?: Target;
}

export interface Operations {
  /** A new sidecar adopts the route. The result says whether this sidecar serves it. */
  attach: { request: { owner: Owner; version: string; route: Route | null }; result: boolean };
  open: { request: OpenRequest; result: OpenResult };
  /**
   * From another sidecar, whose leases on a port have changed. `ends` are the ids of the leases here that they
   * replace. The result says whether this sidecar listens on the port, for both.
   */
  share: { request: { listenAddress: ListenAddress; ends: readonly number[] }; result: boolean };
  /** From another sidecar: something has gone wrong with a port of the run. `tunnel` is from `describeTunnel`. */
  announce: { request: { owner: Owner; problem: Problem; tunnel?: string }; result: null };
  /** The ledger's entries, for when the disk has no room for them. */
  ledger: { request: Record<string, never>; result: { entries: [string, unknown][] } };
  /** Logs in once, and tries each target once. Null in the sidecar that has no route. */
  trial: { request: TrialTerms & { owner: Owner }; result: Trial | null };
  /** Logs in, and keeps the login for later runs. */
  login: { request: LoginRequest; result: SidecarStatus };
  /** Never answers. Its client is there for the questions of a redial. */
  attend: { request: Record<string, never>; result: null };
  /** Keeps a warning for the run's next call, from a call whose own warnings Terraform drops. */
  queueWarning: { request: { owner: Owner; problem: Problem }; result: null };
  /** Whether this plugin is the run's first to come with the topic. */
  once: { request: { owner: Owner; topic: string; pluginPid: number }; result: boolean };
  /** Counts the run's plugins that have come with this provider block, this one included. */
  countAliases: { request: { owner: Owner; providerBlock: string; pluginPid: number }; result: number };
  /** Ends the block's leases, and with the run's last lease its login, unless the next phase will need that. */
  close: { request: BlockOfRun & { keepsLogin: boolean }; result: null };
  /** Keeps the block's port, and gives up its claim on the login until the next connection. */
  idle: { request: BlockOfRun; result: null };
  /** Moves the block's leases to their next state. */
  mark: { request: BlockOfRun & { event: BlockEvent }; result: null };
  /** Does nothing, but its reply carries the owner's waiting warnings. */
  warnings: { request: { owner: Owner }; result: null };
  status: { request: Record<string, never>; result: SidecarStatus };
  /** Closes every tunnel and exits. */
  stop: { request: Record<string, never>; result: null };
}

export type Operation = keyof Operations;
export type RequestOf<Name extends Operation> = Operations[Name]['request'];
export type ResultOf<Name extends Operation> = Operations[Name]['result'];

/** A client that waits for the login, and so takes interjections. */
export interface Attendance {
  readonly ownerPid: number;
  /** It has a terminal, and its run may wait for input. */
  readonly canAsk: boolean;
}

/** What a sidecar sends to such a client before its reply. `askedElsewhere` is the PID of the run that has the question. */
export type Interjection =
  | { readonly notice: string }
  | { readonly id: number; readonly prompt: string }
  | { readonly askedElsewhere: number }
  | { readonly questionEnded: true };

/** A client's answer to the prompt with this id. It has no text if the person gave none. */
export interface TypedAnswer {
  readonly id: number;
  readonly text?: string;
}

export interface Envelope {
  readonly protocol: number;
  readonly operation: Operation;
  readonly request: unknown;
  readonly attendance?: Attendance;
}

export type Reply<Result = unknown> = { readonly warnings: readonly Problem[] } & (
  { readonly result: Result } | { readonly problem: Problem }
);
