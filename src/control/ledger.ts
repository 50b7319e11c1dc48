// Each sidecar keeps its leases in a file, its ledger. Together the ledgers are the table of ports, which can thus be
// read without waiting for anyone, and which remembers the ports of a sidecar that was killed.
import { existsSync, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isSameOwner, type Owner } from '../model/lease.ts';
import type { Health, Table } from '../model/ports/table.ts';
import type { ListenAddress } from '../model/tunnel.ts';
import { isStillRunning, processTable } from '../system/processes/processes.ts';
import { checkHealth, ownScope } from './health.ts';
import { JournalReader, removeQuietly } from './journal.ts';
import {
  headOf,
  isLedgerEntry,
  type LeaseFilter,
  leasesOf,
  type LedgerEntries,
  type LedgerHead,
  listenersOf,
} from './ledger-format.ts';
import { listSidecars, readPidFile, removeSidecarFiles, type SidecarFiles } from './sidecar-files.ts';
import { ask, OTHER_RUN_PATIENCE_MS } from './sidecars.ts';

const REVIVAL_MS = { poll: 20, longest: 5000 };
/** Nothing shows whether the runs of another scope have ended. */
const KEEP_FOREIGN_MS = 7 * 24 * 3_600_000;

export interface Ledger {
  readonly files: SidecarFiles;
  readonly health: Health;
  readonly head: LedgerHead;
  /** Those of runs that have not ended. Leases that the filter leaves out cost next to nothing. */
  leases(isWanted?: LeaseFilter): Table;
  listeners(): readonly ListenAddress[];
  readonly keys: readonly string[];
}

const readers = new Map<string, JournalReader>();
/** The PIDs of keepers that were waited for in vain. */
const stuckKeepers = new Set<number>();

/** Undefined if the file is missing or damaged. */
export function readLedgerFile(files: SidecarFiles): LedgerEntries | undefined {
  const reader = readers.get(files.ledger) ?? new JournalReader(files.ledger, isLedgerEntry);
  const entries = reader.read();
  if (entries) readers.set(files.ledger, reader);
  else readers.delete(files.ledger);
  return entries;
}

async function readEntries(files: SidecarFiles): Promise<LedgerEntries | undefined> {
  const written = readLedgerFile(files);
  if (headOf(written)) return written;

  // Without a usable file, as on a full disk, the sidecar has to be asked. Asking a dead one removes its PID file.
  const identity = readPidFile(files);
  if (identity && checkHealth(identity) === 'stopped') return undefined;
  const told = await ask(files, 'ledger', {}, { patienceMs: OTHER_RUN_PATIENCE_MS }).catch(() => undefined);
  if (!told && !existsSync(files.pidFile)) removeQuietly(files.ledger);
  return told && new Map(told.entries);
}

function healthOfSidecar(head: LedgerHead): Health {
  return head.hasEnded ? 'gone' : checkHealth(head.process);
}

/** A killed sidecar's keeper is about to bring it back, so whoever needs the table waits for that. */
async function entriesAfterRevival(files: SidecarFiles): Promise<LedgerEntries | undefined> {
  const deadline = performance.now() + REVIVAL_MS.longest;
  for (;;) {
    const entries = await readEntries(files);
    const head = headOf(entries);
    const pid = head?.keeperPid;
    if (head?.scope !== ownScope() || pid === undefined || healthOfSidecar(head) !== 'gone') return entries;
    if (performance.now() > deadline) stuckKeepers.add(pid);
    if (stuckKeepers.has(pid) || checkHealth({ pid, startedAt: '' }) !== 'running') return entries;
    await sleep(REVIVAL_MS.poll);
  }
}

/** A ledger may outlast its runs by days, so where that takes a slower look, their PIDs get one. */
async function runsThatLast({ runs }: LedgerHead, health: Health): Promise<Owner[]> {
  const owners = runs.map(({ owner }) => owner).filter((owner) => checkHealth(owner) !== 'gone');
  if (health !== 'gone' || processTable.pollMs === 0) return owners;
  const running = await Promise.all(owners.map(isStillRunning));
  return owners.filter((_, index) => running[index]);
}

function removeIfOld(file: string): void {
  const writtenAt = statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
  if (Date.now() - writtenAt > KEEP_FOREIGN_MS) removeQuietly(file);
}

async function readLedger(files: SidecarFiles): Promise<Ledger | undefined> {
  const entries = await entriesAfterRevival(files);
  const head = headOf(entries);
  if (!entries || head?.scope !== ownScope()) {
    removeIfOld(files.ledger);
    return undefined;
  }
  const health = healthOfSidecar(head);
  const owners = await runsThatLast(head, health);
  if (health === 'gone') removeSidecarFiles(files);
  if (health === 'gone' && owners.length === 0) {
    removeQuietly(files.ledger);
    return undefined;
  }

  // The reader goes on changing its entries, and recovery must see those of an ended sidecar as they were.
  const known = health === 'running' ? entries : new Map(entries);
  return {
    files,
    health,
    head,
    leases: (isWanted) =>
      leasesOf(known, isWanted)
        .filter(({ lease }) => owners.some((owner) => isSameOwner(owner, lease.owner)))
        .map((granted) => ({ ...granted, sidecar: files.name, health })),
    listeners: () => (health === 'gone' ? [] : listenersOf(known)),
    keys: health === 'gone' ? [...entries.keys()] : [],
  };
}

/** The ledgers of the sidecars that see the same ports as this process. It clears away what the dead have left. */
export async function readLedgers(folder: string, except?: string): Promise<Ledger[]> {
  const others = listSidecars(folder, ['pid', 'ports'], except);
  return (await Promise.all(others.map(readLedger))).filter((ledger) => ledger !== undefined);
}

export function runIn({ head }: Ledger, owner: Owner): LedgerHead['runs'][number] | undefined {
  return head.runs.find((run) => isSameOwner(run.owner, owner));
}

export function leasesIn(ledger: Ledger, owner: Owner, isWanted: LeaseFilter = () => true): Table {
  return ledger.leases((granted) => isSameOwner(granted.lease.owner, owner) && isWanted(granted));
}
