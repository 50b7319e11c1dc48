// Each sidecar keeps its leases in a file, its ledger. Together the ledgers are the table of ports, which can thus be
// read without waiting for anyone, and which remembers the ports of a sidecar that was killed.
import { isSameOwner, type Owner } from '../model/lease.ts';
import type { Destination } from '../model/ports/destination.ts';
import type { Health, Row } from '../model/ports/table.ts';
import type { ListenAddress } from '../model/tunnel.ts';
import { healthOf, ownScope } from './health.ts';
import { JournalReader, removeQuietly } from './journal.ts';
import { type LedgerEntry, type LedgerHead } from './messages.ts';
import { isStillRunning, processTable } from './processes/processes.ts';
import { listSidecars, readPidFile, removeSidecarFiles, type SidecarFiles } from './sidecar-files.ts';
import { ask, STRANGER_PATIENCE_MS } from './sidecars.ts';

/** The keys of a ledger's journal. A plugin adds the last two to that of a sidecar that has ended. */
export const LEDGER_KEYS = {
  head: 'head',
  lease: (id: number | ''): string => `lease ${id}`,
  listener: (address: string): string => `listener ${address}`,
  reported: ({ pid }: Owner, by: number | ''): string => `reported ${pid} by ${by}`,
  reopened: ({ pid }: Owner, id: number): string => `reopened ${pid} ${id}`,
};

/** A row, with the tunnel that it belongs to in its sidecar. */
export interface LedgerRow extends Row {
  readonly tunnel: number;
}

export interface Ledger {
  readonly files: SidecarFiles;
  readonly health: Health;
  readonly head: LedgerHead;
  /** Those of runs that have not ended. */
  readonly rows: readonly LedgerRow[];
  readonly listeners: readonly ListenAddress[];
  readonly keys: readonly string[];
}

const readers = new Map<string, JournalReader>();

export function rowOf(
  entry: LedgerEntry,
  sidecar: string,
  health: Health,
  destination: Destination | null,
): LedgerRow {
  return { ...entry, sidecar, health, destination };
}

async function entriesOf(files: SidecarFiles): Promise<ReadonlyMap<string, unknown> | undefined> {
  const reader = readers.get(files.ledger) ?? new JournalReader(files.ledger);
  const written = reader.read();
  if (written) readers.set(files.ledger, reader);
  else readers.delete(files.ledger);
  if (written?.has(LEDGER_KEYS.head)) return written;

  // On a full disk the sidecar has to be asked.
  const identity = readPidFile(files);
  if (identity && healthOf(identity) === 'stopped') return undefined;
  const told = await ask(files, 'ledger', {}, { patienceMs: STRANGER_PATIENCE_MS }).catch(() => undefined);
  return told && new Map(told.entries);
}

/** A ledger may outlast its runs by days, so where that takes a slower look, their PIDs get one. */
async function runsThatLast({ runs }: LedgerHead, health: Health): Promise<Owner[]> {
  const owners = runs.map(({ owner }) => owner).filter((owner) => healthOf(owner) !== 'gone');
  if (health !== 'gone' || processTable.pollMs === 0) return owners;
  const running = await Promise.all(owners.map(isStillRunning));
  return owners.filter((_, index) => running[index]);
}

async function readLedger(files: SidecarFiles): Promise<Ledger | undefined> {
  const entries = await entriesOf(files);
  const head = entries?.get(LEDGER_KEYS.head) as LedgerHead | undefined;
  if (!entries || head?.scope !== ownScope()) return undefined;
  const health = healthOf(head.process);
  const owners = await runsThatLast(head, health);
  if (health === 'gone') removeSidecarFiles(files);
  if (health === 'gone' && owners.length === 0) {
    removeQuietly(files.ledger);
    return undefined;
  }

  const valuesOf = <Value>(prefix: string): Value[] =>
    [...entries].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value as Value);
  const readPorts = (): Pick<Ledger, 'rows' | 'listeners'> => ({
    rows: valuesOf<LedgerEntry>(LEDGER_KEYS.lease(''))
      .filter(({ lease }) => owners.some((owner) => isSameOwner(owner, lease.owner)))
      .filter(({ lease, id }) => health !== 'gone' || !entries.has(LEDGER_KEYS.reopened(lease.owner, id)))
      .map((entry) => rowOf(entry, files.name, health, head.destination)),
    listeners: health === 'gone' ? [] : valuesOf<ListenAddress>(LEDGER_KEYS.listener('')),
  });
  // Every call of a plugin reads the ledgers, and most need only the head of a sidecar that runs.
  let ports = health === 'running' ? undefined : readPorts();
  return {
    files,
    health,
    head,
    get rows() {
      return (ports ??= readPorts()).rows;
    },
    get listeners() {
      return (ports ??= readPorts()).listeners;
    },
    keys: health === 'gone' ? [...entries.keys()] : [],
  };
}

/** The ledgers of the sidecars that see the same ports as this process. It clears away what the dead have left. */
export async function readLedgers(folder: string, except?: string): Promise<Ledger[]> {
  const others = listSidecars(folder, ['pid', 'ports']).filter(({ name }) => name !== except);
  return (await Promise.all(others.map(readLedger))).filter((ledger) => ledger !== undefined);
}

export function runIn({ head }: Ledger, owner: Owner): LedgerHead['runs'][number] | undefined {
  return head.runs.find((run) => isSameOwner(run.owner, owner));
}

export function rowsOfRun({ rows }: Ledger, owner: Owner): LedgerRow[] {
  return rows.filter(({ lease }) => isSameOwner(lease.owner, owner));
}
