// What a ledger holds. Its version is part of `scope`.
import { createHash } from 'node:crypto';
import type { Owner } from '../model/lease.ts';
import { LEASE_STATES } from '../model/ports/lease-state.ts';
import type { GrantedLease } from '../model/ports/table.ts';
import type { Route } from '../model/route.ts';
import type { ListenAddress } from '../model/tunnel.ts';
import type { ProcessIdentity } from '../system/processes/processes.ts';

export type LedgerEntries = ReadonlyMap<string, unknown>;

/** A plugin adds the last two keys to the ledger of a sidecar that has ended. */
export const LEDGER_KEYS = {
  head: 'head',
  lease: (id: number | ''): string => `lease ${id}`,
  listener: (address: string): string => `listener ${address}`,
  reported: ({ pid }: Owner, by: number | ''): string => `reported ${pid} by ${by}`,
  reopened: ({ pid }: Owner, id: number): string => `reopened ${pid} ${id}`,
};

/** Where a sidecar takes the connections that another one has accepted for it. */
export interface HandoffAddress {
  readonly port: number;
  readonly token: string;
}

export interface LedgerHead {
  /** From `ownScope`. */
  readonly scope: string;
  readonly process: ProcessIdentity;
  /** It has stopped serving, though its process may still be there. */
  readonly hasEnded: boolean;
  readonly keeperPid?: number;
  /** From `describeRoute`. Null for the sidecar that only reserves ports. */
  readonly route: string | null;
  readonly routeMark?: string;
  readonly runs: readonly { readonly owner: Owner; readonly hasWarnings: boolean }[];
  readonly handoff?: HandoffAddress;
}

/** Enough to pick a sidecar's route among a run's few, and too little to stand for its secrets. */
export function routeMarkOf(route: Route, sidecar: string): string {
  return createHash('sha256').update(sidecar).update(JSON.stringify(route)).digest('hex').slice(0, 4);
}

type Unchecked<Value> =
  | (Value extends object ? { readonly [Key in keyof Value]?: Unchecked<Value[Key]> } : Value)
  | null
  | undefined;

function isProcess(value: Unchecked<ProcessIdentity>): boolean {
  return Number.isInteger(value?.pid) && typeof value?.startedAt === 'string';
}

function isAddress(value: Unchecked<ListenAddress>): boolean {
  return Number.isInteger(value?.port) && typeof value?.host === 'string';
}

function isHead(head: Unchecked<LedgerHead>): boolean {
  const runs: unknown = head?.runs;
  const areRuns =
    Array.isArray(runs) && runs.every((run: Unchecked<{ owner: Owner }>) => isProcess(run?.owner));
  return typeof head?.scope === 'string' && isProcess(head.process) && areRuns;
}

function isGrantedLease(granted: Unchecked<GrantedLease>): boolean {
  const { id, lease, listenAddress, spec } = granted ?? {};
  const isLease = isProcess(lease?.owner) && LEASE_STATES.some((state) => state === lease?.state);
  return (
    Number.isInteger(id) &&
    isLease &&
    Number.isInteger(lease?.plugin?.pid) &&
    isAddress(listenAddress) &&
    typeof spec?.kind === 'string'
  );
}

export function isLedgerEntry(key: string, value: unknown): boolean {
  if (key === LEDGER_KEYS.head) return isHead(value as Unchecked<LedgerHead>);
  if (key.startsWith(LEDGER_KEYS.lease(''))) return isGrantedLease(value as Unchecked<GrantedLease>);
  return key.startsWith(LEDGER_KEYS.listener(''))
    ? isAddress(value as Unchecked<ListenAddress>)
    : value === true;
}

export function headOf(entries: LedgerEntries | undefined): LedgerHead | undefined {
  return entries?.get(LEDGER_KEYS.head) as LedgerHead | undefined;
}

function valuesOf(entries: LedgerEntries, prefix: string): unknown[] {
  const values: unknown[] = [];
  entries.forEach((value, key) => key.startsWith(prefix) && values.push(value));
  return values;
}

export type LeaseFilter = (granted: GrantedLease) => boolean;

/** Less those that a plugin has opened again in another sidecar. */
export function leasesOf(entries: LedgerEntries, isWanted: LeaseFilter = () => true): GrantedLease[] {
  const leases = (valuesOf(entries, LEDGER_KEYS.lease('')) as GrantedLease[]).filter(isWanted);
  return leases.filter(({ lease, id }) => !entries.has(LEDGER_KEYS.reopened(lease.owner, id)));
}

export function listenersOf(entries: LedgerEntries): ListenAddress[] {
  return valuesOf(entries, LEDGER_KEYS.listener('')) as ListenAddress[];
}
