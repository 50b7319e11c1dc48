// One process listens on a port, whichever sidecars have leases on it. It does so for as long as any of them has one.
import type { Ledger } from '../../control/ledger.ts';
import { describePortHolder } from '../../control/port-holder.ts';
import { ask, STRANGER_PATIENCE_MS } from '../../control/sidecars.ts';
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
  shrank(): void;
}

/** The sidecars that have a lease on the port, or listen on it. */
export function partiesAt(peers: readonly Ledger[], place: ListenAddress): Ledger[] {
  return peers.filter(
    (peer) =>
      peer.leases((held) => overlaps(held.place, place)).length > 0 ||
      peer.listeners().some((one) => overlaps(one, place)),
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
    const places = leases.map(({ place }) => place);
    const told = places.map((place) => this.#tell(peers, place, []));
    await Promise.all([this.#tidy(peers, places), tunnels.closed(), ...told]);
  }

  /** Sees to it that somebody listens for a lease that was just added, and ends those that it replaces. False if the port is taken. */
  async secure(place: ListenAddress, peers: readonly Ledger[], replaced: Table): Promise<boolean> {
    const { store, tunnels, listeners } = this.#host;
    tunnels.endLeases(
      store
        .at(place)
        .filter((held) => replaced.some(({ id, sidecar }) => id === held.id && sidecar === held.sidecar)),
    );
    store.publish();
    const otherListens = await this.#tell(peers, place, replaced);
    if (replaced.length > 0) await this.#tidy(await store.peers(), [place]);
    if (place.bastion !== undefined) {
      await tunnels.closed();
      return true;
    }
    if (otherListens) this.watch([place]);
    return otherListens || listeners.at(place) !== undefined || this.#listen(place);
  }

  /** Answers another sidecar's `share`. It takes no turn, since that sidecar may be waiting in its own. */
  async share(place: ListenAddress, ended: Table): Promise<boolean> {
    const { store, tunnels, listeners } = this.#host;
    const peers = await store.peers();
    tunnels.endLeases(ended);
    await this.#tidy(peers, [place]);
    if (place.bastion !== undefined) await tunnels.closed();
    return listeners.at(place) !== undefined;
  }

  /** Other sidecars can end without a word, so their ledgers are watched while a port depends on them. */
  watch(places: readonly ListenAddress[] = this.#sharedPlaces()): void {
    if (this.#watch || this.#isClosed) return;
    if (!places.some((place) => this.#isShared(place))) return;
    this.#watch = setTimeout(() => {
      void this.turns
        .run(() => this.#keepUp())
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
  async #tell(peers: readonly Ledger[], place: ListenAddress, replaced: Table): Promise<boolean> {
    const answers = partiesAt(peers, place)
      .filter(({ health }) => health === 'running')
      .map(({ files }) => {
        const ends = replaced.filter(({ sidecar }) => sidecar === files.name).map(({ id }) => id);
        const patienceMs = ends.length > 0 ? undefined : STRANGER_PATIENCE_MS;
        return ask(files, 'share', { place, ends }, { patienceMs }).catch(() => undefined);
      });
    return (await Promise.all(answers)).includes(true);
  }

  async #listen(place: ListenAddress): Promise<boolean> {
    const { store, listeners } = this.#host;
    if (!(await listeners.listen(place))) return false;
    // Its lease may have ended meanwhile.
    if (this.#isClosed || store.at(place).length === 0)
      await listeners.stop(listeners.all.filter((one) => one.place === place));
    store.publish();
    return true;
  }

  /** Closes the listeners at these places, and the tunnels, that no lease needs, here or in another sidecar. */
  async #tidy(peers: readonly Ledger[], places: readonly ListenAddress[]): Promise<void> {
    const { store, tunnels, listeners } = this.#host;
    const ports = new Set(places.map(({ port }) => port));
    const leases = [
      ...places.flatMap((place) => store.at(place)),
      ...peers.flatMap((peer) => peer.leases(({ place }) => ports.has(place.port))),
    ];
    const needed = new Set(leases.map(({ place }) => formatListenAddress(place)));
    const candidates = new Set(places.flatMap((place) => listeners.allAt(place)));
    const stopped = listeners.stop(
      [...candidates].filter(({ place }) => !needed.has(formatListenAddress(place))),
    );
    tunnels.closeUnleased(peers);
    store.publish();
    this.watch(places);
    await stopped;
    this.#host.shrank();
  }

  /** This sidecar listens only for others there, or another listens for it. */
  #isShared(place: ListenAddress): boolean {
    const { store, tunnels, listeners } = this.#host;
    if (place.bastion !== undefined) return false;
    return listeners.at(place) ? store.at(place).length === 0 : tunnels.at(place).length > 0;
  }

  #sharedPlaces(): ListenAddress[] {
    const { tunnels, listeners } = this.#host;
    return [...listeners.all, ...tunnels.all]
      .map(({ place }) => place)
      .filter((place) => this.#isShared(place));
  }

  async #keepUp(): Promise<void> {
    const { store, listeners, log, failed } = this.#host;
    const peers = await store.peers();
    const shared = new Map(this.#sharedPlaces().map((place) => [formatListenAddress(place), place]));
    await this.#tidy(peers, [...shared.values()]);
    const holders = new ByPort<{ place: ListenAddress; peer: Ledger }>();
    for (const peer of peers) for (const place of peer.listeners()) holders.add({ place, peer });
    for (const place of shared.values()) {
      if (store.at(place).length === 0 || listeners.at(place)) continue;
      const holder = holders.at(place)[0]?.peer;
      if (holder?.health === 'stopped') failed(store.at(place), listenerStopped(holder.head.process.pid));
      if (holder) continue;
      const tries = (this.#failedTakeOvers.get(place.port) ?? 0) + 1;
      this.#failedTakeOvers.set(place.port, tries);
      if (await this.#listen(place))
        log(`Took over ${formatListenAddress(place)} from a sidecar that no longer listens`);
      else if (tries === TRIES_BEFORE_WARNING)
        failed(store.at(place), portTakenMeanwhile(await describePortHolder(place.port)));
    }
  }
}
