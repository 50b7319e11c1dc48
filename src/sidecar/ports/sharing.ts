// One process listens on a port, whichever sidecars have leases on it. It does so for as long as any of them has one.
import type { Ledger } from '../../control/ledger.ts';
import { describePortHolder } from '../../control/port-holder.ts';
import { ask, OTHER_RUN_PATIENCE_MS } from '../../control/sidecars.ts';
import type { Table } from '../../model/ports/table.ts';
import { listenerStopped, portTakenMeanwhile } from '../../model/ports/wording.ts';
import type { Problem } from '../../model/problem.ts';
import { formatListenAddress, type ListenAddress, overlaps } from '../../model/tunnel.ts';
import { Serial } from '../../system/serial.ts';
import type { Log } from '../log.ts';
import { ByPort } from './by-port.ts';
import type { LeaseStore } from './lease-store.ts';
import type { Listeners } from './listeners.ts';
import type { Tunnels } from './tunnels.ts';

/** How soon a port is taken over from a sidecar that has ended with its keeper. */
const WATCH_MS = 100;
/** Another sidecar may have been quicker to take a port over, and shows that in its ledger a moment later. */
const TRIES_BEFORE_WARNING = 20;

export interface SharingHost {
  readonly store: LeaseStore;
  readonly tunnels: Tunnels;
  readonly listeners: Listeners;
  readonly log: Log;
  readonly failed: (leases: Table, problem: Problem) => void;
  /** Leases or ports were given up. */
  onReleased(): void;
}

/** The sidecars that have a lease on the port, or listen on it. */
export function partiesAt(peers: readonly Ledger[], listenAddress: ListenAddress): Ledger[] {
  return peers.filter(
    (peer) =>
      peer.leases((held) => overlaps(held.listenAddress, listenAddress)).length > 0 ||
      peer.listeners().some((one) => overlaps(one, listenAddress)),
  );
}

/** Keeps this sidecar's listeners and tunnels in step with the table. */
export class Sharing {
  /** Binding takes a moment, in which no other request may decide about ports. */
  readonly turns = new Serial();
  readonly #host: SharingHost;
  readonly #failedTakeOvers = new Map<number, number>();
  #watch: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(host: SharingHost) {
    this.#host = host;
  }

  /** Ends the leases, and closes what nobody else needs. */
  async release(leases: Table): Promise<void> {
    const { store, tunnels } = this.#host;
    tunnels.endLeases(leases);
    store.publish();
    const peers = await store.peers();
    const listenAddresses = leases.map(({ listenAddress }) => listenAddress);
    const told = listenAddresses.map((listenAddress) => this.#notifyPeers(peers, listenAddress, []));
    await Promise.all([this.#closeUnneeded(peers, listenAddresses), tunnels.closed(), ...told]);
  }

  /** Sees to it that somebody listens for a lease that was just added, and ends those that it replaces. False if the port is taken. */
  async ensureListener(
    listenAddress: ListenAddress,
    peers: readonly Ledger[],
    replaced: Table,
  ): Promise<boolean> {
    const { store, tunnels, listeners } = this.#host;
    tunnels.endLeases(
      store
        .at(listenAddress)
        .filter((held) => replaced.some(({ id, sidecar }) => id === held.id && sidecar === held.sidecar)),
    );
    store.publish();
    const otherListens = await this.#notifyPeers(peers, listenAddress, replaced);
    if (replaced.length > 0) await this.#closeUnneeded(await store.peers(), [listenAddress]);
    if (listenAddress.onBastion !== undefined) {
      await tunnels.closed();
      return true;
    }
    if (otherListens) this.watch([listenAddress]);
    return otherListens || listeners.at(listenAddress) !== undefined || this.#listen(listenAddress);
  }

  /** Answers another sidecar's `share`. It takes no turn, since that sidecar may be waiting in its own. */
  async share(listenAddress: ListenAddress, ended: Table): Promise<boolean> {
    const { store, tunnels, listeners } = this.#host;
    const peers = await store.peers();
    tunnels.endLeases(ended);
    await this.#closeUnneeded(peers, [listenAddress]);
    if (listenAddress.onBastion !== undefined) await tunnels.closed();
    return listeners.at(listenAddress) !== undefined;
  }

  /** Other sidecars can end without a word, so their ledgers are watched while a port depends on them. */
  watch(listenAddresses: readonly ListenAddress[] = this.#sharedAddresses()): void {
    if (this.#watch || this.#isClosed) return;
    if (!listenAddresses.some((listenAddress) => this.#isShared(listenAddress))) return;
    this.#watch = setTimeout(() => {
      void this.turns
        .run(() => this.#watchSharedPorts())
        .catch((error: unknown) => this.#host.log(`Cannot keep up a shared port: ${String(error)}`))
        .finally(() => {
          this.#watch = undefined;
          this.watch();
        });
    }, WATCH_MS);
  }

  async close(): Promise<void> {
    const { tunnels, listeners } = this.#host;
    this.#isClosed = true;
    clearTimeout(this.#watch);
    tunnels.closeAll();
    await Promise.all([listeners.stop(listeners.all), tunnels.closed()]);
  }

  /** Whether one of them listens on the port. */
  async #notifyPeers(
    peers: readonly Ledger[],
    listenAddress: ListenAddress,
    replaced: Table,
  ): Promise<boolean> {
    const answers = partiesAt(peers, listenAddress)
      .filter(({ health }) => health === 'running')
      .map(({ files }) => {
        const ends = replaced.filter(({ sidecar }) => sidecar === files.name).map(({ id }) => id);
        const patienceMs = ends.length > 0 ? undefined : OTHER_RUN_PATIENCE_MS;
        return ask(files, 'share', { listenAddress, ends }, { patienceMs }).catch(() => undefined);
      });
    return (await Promise.all(answers)).includes(true);
  }

  async #listen(listenAddress: ListenAddress): Promise<boolean> {
    const { store, listeners } = this.#host;
    if (!(await listeners.listen(listenAddress))) return false;
    // Its lease may have ended meanwhile.
    if (this.#isClosed || store.at(listenAddress).length === 0)
      await listeners.stop(listeners.all.filter((one) => one.listenAddress === listenAddress));
    store.publish();
    return true;
  }

  /** Closes the listeners at these addresses, and the tunnels, that no lease needs, here or in another sidecar. */
  async #closeUnneeded(peers: readonly Ledger[], listenAddresses: readonly ListenAddress[]): Promise<void> {
    const { store, tunnels, listeners } = this.#host;
    const ports = new Set(listenAddresses.map(({ port }) => port));
    const leases = [
      ...listenAddresses.flatMap((listenAddress) => store.at(listenAddress)),
      ...peers.flatMap((peer) => peer.leases(({ listenAddress }) => ports.has(listenAddress.port))),
    ];
    const needed = new Set(leases.map(({ listenAddress }) => formatListenAddress(listenAddress)));
    const candidates = new Set(listenAddresses.flatMap((listenAddress) => listeners.allAt(listenAddress)));
    const stopped = listeners.stop(
      [...candidates].filter(({ listenAddress }) => !needed.has(formatListenAddress(listenAddress))),
    );
    tunnels.closeUnleased(peers);
    store.publish();
    this.watch(listenAddresses);
    await stopped;
    this.#host.onReleased();
  }

  /** This sidecar listens only for others there, or another listens for it. */
  #isShared(listenAddress: ListenAddress): boolean {
    const { store, tunnels, listeners } = this.#host;
    if (listenAddress.onBastion !== undefined) return false;
    return listeners.at(listenAddress)
      ? store.at(listenAddress).length === 0
      : tunnels.at(listenAddress).length > 0;
  }

  #sharedAddresses(): ListenAddress[] {
    const { tunnels, listeners } = this.#host;
    return [...listeners.all, ...tunnels.all]
      .map(({ listenAddress }) => listenAddress)
      .filter((listenAddress) => this.#isShared(listenAddress));
  }

  async #watchSharedPorts(): Promise<void> {
    const { store, listeners, log, failed } = this.#host;
    const peers = await store.peers();
    const shared = new Map(
      this.#sharedAddresses().map((listenAddress) => [formatListenAddress(listenAddress), listenAddress]),
    );
    await this.#closeUnneeded(peers, [...shared.values()]);
    const holders = new ByPort<{ listenAddress: ListenAddress; peer: Ledger }>();
    for (const peer of peers)
      for (const listenAddress of peer.listeners()) holders.add({ listenAddress, peer });
    for (const listenAddress of shared.values()) {
      if (store.at(listenAddress).length === 0 || listeners.at(listenAddress)) continue;
      const holder = holders.at(listenAddress)[0]?.peer;
      if (holder?.health === 'stopped')
        failed(store.at(listenAddress), listenerStopped(holder.head.process.pid));
      if (holder) continue;
      const tries = (this.#failedTakeOvers.get(listenAddress.port) ?? 0) + 1;
      this.#failedTakeOvers.set(listenAddress.port, tries);
      if (await this.#listen(listenAddress))
        log(`Took over ${formatListenAddress(listenAddress)} from a sidecar that no longer listens`);
      else if (tries === TRIES_BEFORE_WARNING)
        failed(store.at(listenAddress), portTakenMeanwhile(await describePortHolder(listenAddress.port)));
    }
  }
}
