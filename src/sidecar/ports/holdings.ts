import { isDeepStrictEqual } from 'node:util';
import { ownScope } from '../../control/health.ts';
import { JournalWriter, removeQuietly } from '../../control/journal.ts';
import { type Ledger, LEDGER_KEYS, type LedgerRow, readLedgers, rowOf } from '../../control/ledger.ts';
import type { DoorAddress, LedgerEntry, LedgerHead } from '../../control/messages.ts';
import type { ProcessIdentity } from '../../control/processes/processes.ts';
import type { SidecarFiles } from '../../control/sidecar-files.ts';
import type { Lease } from '../../model/lease.ts';
import { LIMITS } from '../../model/limits.ts';
import type { Destination } from '../../model/ports/destination.ts';
import { JumphostError } from '../../model/problem.ts';
import { formatListenAddress, type ListenAddress, type TunnelSpec } from '../../model/tunnel.ts';
import { Tunnel, type TunnelHost } from '../tunnel.ts';
import { ByPort } from './by-port.ts';

/** A local port that this sidecar listens on. */
export interface Listener {
  readonly place: ListenAddress;
  readonly stop: () => void;
  /** Another sidecar has, or had, leases on it. Only then does a connection need the other ledgers. */
  isShared: boolean;
}

export interface Self {
  readonly files: SidecarFiles;
  readonly process: ProcessIdentity;
  readonly route: string | null;
  destination(): Destination | null;
  runs(): LedgerHead['runs'];
}

/** Microseconds on a clock that is the same for all of a machine's processes. */
export function now(): number {
  return Number(process.hrtime.bigint() / 1000n);
}

function keyOfListener({ place }: Listener): string {
  return LEDGER_KEYS.listener(formatListenAddress(place));
}

/** This sidecar's part of the table of ports, and the ledger that shows it to the others. */
export class Holdings {
  readonly self: Self;
  readonly tunnels = new ByPort<Tunnel>();
  door: DoorAddress | undefined;
  readonly #host: TunnelHost;
  readonly #journal: JournalWriter;
  readonly #listeners = new ByPort<Listener>();
  /** By the lease's id. Each claim goes through them all, so they are kept ready. */
  readonly #rows = new Map<number, LedgerRow>();
  #destinationOfRows: Destination | null = null;
  #lastId = 0;
  #isFinal = false;

  constructor(self: Self, host: TunnelHost) {
    this.self = self;
    this.#host = host;
    this.#journal = new JournalWriter(self.files.ledger);
  }

  get listeners(): Omit<ByPort<Listener>, 'add' | 'delete'> {
    return this.#listeners;
  }

  get entries(): LedgerEntry[] {
    const all: LedgerEntry[] = [];
    for (const { entries } of this.tunnels) for (const entry of entries) all.push(entry);
    return all;
  }

  peers(): Promise<Ledger[]> {
    return readLedgers(this.self.files.folder, this.self.files.name);
  }

  /** The whole table: this sidecar's rows as they are now, and those of the others. */
  tableWith(peers: readonly Ledger[]): LedgerRow[] {
    const destination = this.self.destination();
    if (destination !== this.#destinationOfRows) {
      this.#destinationOfRows = destination;
      for (const [id, row] of this.#rows) this.#rows.set(id, { ...row, destination });
    }
    return [...this.#rows.values()].concat(...peers.map(({ rows }) => rows));
  }

  tunnel(id: number): Tunnel | undefined {
    return [...this.tunnels].find((tunnel) => tunnel.id === id);
  }

  listenerAt(place: ListenAddress): Listener | undefined {
    return this.#listeners.at(place)[0];
  }

  addListener(listener: Listener): void {
    this.#listeners.add(listener);
    this.#journal.set(keyOfListener(listener), listener.place);
  }

  removeListener(listener: Listener): void {
    if (this.#listeners.delete(listener)) this.#journal.set(keyOfListener(listener), null);
  }

  add(lease: Lease, spec: TunnelSpec, place: ListenAddress): { tunnel: Tunnel; entry: LedgerEntry } {
    const tunnel =
      this.tunnels
        .at(place)
        .find((one) => one.place.host === place.host && isDeepStrictEqual(one.spec, spec)) ??
      this.#newTunnel(spec, place);
    const entry = { id: ++this.#lastId, tunnel: tunnel.id, lease, spec, place, since: now() };
    tunnel.entries = [...tunnel.entries, entry];
    this.#record(entry);
    return { tunnel, entry };
  }

  /** Returns the tunnels that lost a lease. */
  remove(unwanted: (entry: LedgerEntry) => boolean): Tunnel[] {
    const affected = [...this.tunnels].filter(({ entries }) => entries.some(unwanted));
    for (const tunnel of affected) {
      const ended = tunnel.entries.filter(unwanted);
      tunnel.lastEntries = tunnel.entries;
      tunnel.entries = tunnel.entries.filter((entry) => !unwanted(entry));
      for (const { id } of ended) {
        this.#rows.delete(id);
        this.#journal.set(LEDGER_KEYS.lease(id), null);
      }
    }
    return affected;
  }

  amend(entries: readonly LedgerEntry[], change: (lease: Lease) => Partial<Lease>): void {
    for (const tunnel of new Set(entries.flatMap(({ place }) => this.tunnels.at(place)))) {
      tunnel.entries = tunnel.entries.map((entry) =>
        entries.includes(entry)
          ? this.#record({ ...entry, lease: { ...entry.lease, ...change(entry.lease) } })
          : entry,
      );
    }
    this.publish();
  }

  /** What the ledger is to hold. */
  snapshot(): ReadonlyMap<string, unknown> {
    this.#updateHead();
    return this.#journal.entries;
  }

  publish(): void {
    this.#updateHead();
    if (!this.#isFinal) this.#journal.write();
  }

  /** For when the ledger was deleted. */
  republish(): void {
    this.#journal.forget();
    this.publish();
  }

  /** If leases are left, the ledger stays, to keep their ports from other runs and to tell their own. */
  finish(): void {
    this.#isFinal = true;
    if (this.entries.length === 0) removeQuietly(this.self.files.ledger);
  }

  #record(entry: LedgerEntry): LedgerEntry {
    this.#rows.set(entry.id, rowOf(entry, this.self.files.name, 'running', this.#destinationOfRows));
    this.#journal.set(LEDGER_KEYS.lease(entry.id), entry);
    return entry;
  }

  #updateHead(): void {
    const { self, door } = this;
    const { process, route } = self;
    const head = {
      scope: ownScope(),
      process,
      route,
      destination: self.destination(),
      runs: self.runs(),
      door,
    };
    if (!isDeepStrictEqual(head, this.#journal.entries.get(LEDGER_KEYS.head)))
      this.#journal.set(LEDGER_KEYS.head, head);
  }

  #newTunnel(spec: TunnelSpec, place: ListenAddress): Tunnel {
    if (this.tunnels.size >= LIMITS.tunnelsPerSidecar) {
      throw new JumphostError({
        code: 'limit',
        stage: 'listen',
        cause: `This route already carries ${LIMITS.tunnelsPerSidecar} tunnels.`,
        remedy: 'Use one `jumphost_socks` in place of many tunnels.',
      });
    }
    const tunnel = new Tunnel(++this.#lastId, spec, place, this.#host);
    this.tunnels.add(tunnel);
    return tunnel;
  }
}
