import { isDeepStrictEqual } from 'node:util';
import { JournalWriter, removeQuietly } from '../../control/journal.ts';
import { type Ledger, readLedgers } from '../../control/ledger.ts';
import { LEDGER_KEYS, type LedgerEntries, type LedgerHead } from '../../control/ledger-format.ts';
import type { SidecarFiles } from '../../control/sidecar-files.ts';
import type { Lease } from '../../model/lease.ts';
import { type LeaseEvent, nextState } from '../../model/ports/lease-state.ts';
import type { GrantedLease, HeldLease, Table } from '../../model/ports/table.ts';
import { formatListenAddress, type ListenAddress, overlaps } from '../../model/tunnel.ts';
import { ByPort } from './by-port.ts';

export interface StoreHost {
  readonly files: SidecarFiles;
  head(): LedgerHead;
  /** There is a first lease, or the ledger has changed and the disk has no room for it. */
  needsKeeper(): void;
}

/** This sidecar's part of the table of ports, and the ledger that shows it to the others. */
export class LeaseStore {
  /** False while the disk has no room for the ledger. */
  isWritten = true;
  readonly #host: StoreHost;
  readonly #journal: JournalWriter;
  readonly #leases = new ByPort<HeldLease>();
  #lastId = 0;
  #hasChanged = false;
  #isFinal = false;

  constructor(host: StoreHost) {
    this.#host = host;
    this.#journal = new JournalWriter(host.files.ledger);
  }

  get all(): HeldLease[] {
    return [...this.#leases];
  }

  at(listenAddress: ListenAddress): HeldLease[] {
    return this.#leases.at(listenAddress);
  }

  /** The ledgers of the other sidecars. */
  peers(): Promise<Ledger[]> {
    return readLedgers(this.#host.files.folder, this.#host.files.name);
  }

  tableWith(peers: readonly Ledger[]): Table {
    return this.all.concat(...peers.map((peer) => peer.leases()));
  }

  /** The part of the table that is on one port. */
  tableAt(listenAddress: ListenAddress, peers: readonly Ledger[]): Table {
    return this.at(listenAddress).concat(
      ...peers.map((peer) => peer.leases((held) => overlaps(held.listenAddress, listenAddress))),
    );
  }

  /** It has an `id` already if it is from this sidecar's ledger before a kill. */
  add(lease: Omit<GrantedLease, 'id'> & { readonly id?: number }): HeldLease {
    const granted = { ...lease, id: lease.id ?? this.#lastId + 1 };
    this.#lastId = Math.max(this.#lastId, granted.id);
    this.#journal.set(LEDGER_KEYS.lease(granted.id), granted);
    const held = { ...granted, sidecar: this.#host.files.name, health: 'running' } as const;
    if (this.#leases.size === 0) this.#host.needsKeeper();
    this.#leases.add(held);
    this.#hasChanged = true;
    return held;
  }

  remove(leases: Table): void {
    for (const held of leases)
      if (this.#leases.delete(held)) this.#journal.set(LEDGER_KEYS.lease(held.id), null);
    this.#hasChanged ||= leases.length > 0;
  }

  mark(leases: Table, event: LeaseEvent): void {
    this.amend(leases, (lease) => ({ ...lease, state: nextState(lease.state, event) }));
  }

  amend(leases: Table, amended: (lease: Lease) => Lease): void {
    this.remove(leases);
    for (const { id, lease, listenAddress, spec, isReservation, since, renews } of leases)
      this.add({ id, lease: amended(lease), listenAddress, spec, isReservation, since, renews });
    this.publish();
  }

  noteListener(listenAddress: ListenAddress, listens: boolean): void {
    this.#journal.set(
      LEDGER_KEYS.listener(formatListenAddress(listenAddress)),
      listens ? listenAddress : null,
    );
  }

  /** What the ledger is to hold. */
  snapshot(): LedgerEntries {
    const head = this.#host.head();
    if (!isDeepStrictEqual(head, this.#journal.entries.get(LEDGER_KEYS.head)))
      this.#journal.set(LEDGER_KEYS.head, head);
    return this.#journal.entries;
  }

  publish(): void {
    if (this.#isFinal) return;
    this.snapshot();
    this.isWritten = this.#journal.write();
    if (!this.isWritten && this.#hasChanged) this.#host.needsKeeper();
    this.#hasChanged = false;
  }

  /** For when the ledger was deleted. */
  republish(): void {
    this.#journal.forget();
    this.publish();
  }

  /** If leases are left, or a new sidecar is to follow, the ledger stays. */
  finish(isFollowed: boolean): void {
    if (this.#leases.size === 0 && !isFollowed) removeQuietly(this.#host.files.ledger);
    else this.publish();
    this.#isFinal = true;
  }
}
