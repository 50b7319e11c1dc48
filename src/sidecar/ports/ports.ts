import type { Ledger } from '../../control/ledger.ts';
import type { LedgerEntry } from '../../control/messages.ts';
import { describePortHolder } from '../../control/port-holder.ts';
import { ask, STRANGER_PATIENCE_MS } from '../../control/sidecars.ts';
import { compareRows, rowsAt } from '../../model/ports/table.ts';
import type { Problem } from '../../model/problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress, overlaps } from '../../model/tunnel.ts';
import { listenLocally, PortTaken } from '../listener.ts';
import type { Log } from '../log.ts';
import type { Tunnel, TunnelHost } from '../tunnel.ts';
import { Dispatcher } from './dispatch.ts';
import { Holdings, type Listener, type Self } from './holdings.ts';

/** A client's last bytes may still be on their way when its tunnel closes. */
const CLOSE_GRACE_MS = 300;
/** How soon a port is taken over from a sidecar that has ended. */
const WATCH_MS = 100;
const TRIES_BEFORE_WARNING = 20;

export interface PortsHost extends TunnelHost {
  readonly log: Log;
  /** A tunnel was closed while a connection was using it. */
  cutOff(entries: readonly LedgerEntry[], problem: Problem): void;
  /** Leases or ports were given up. */
  shrank(): void;
}

/** The sidecars that have a lease on the port, or listen on it. */
export function partiesAt(peers: readonly Ledger[], place: ListenAddress): Ledger[] {
  return peers.filter(
    ({ rows, listeners }) =>
      rows.some((row) => overlaps(row.place, place)) || listeners.some((one) => overlaps(one, place)),
  );
}

function stoppedListener(pid: number): Problem {
  return {
    code: 'sidecar-failed',
    cause: `It shares its port with the sidecar with PID ${pid}, which is stopped and accepts no connection.`,
    remedy: 'Continue or end that process.',
  };
}

function takenByStranger({ port }: ListenAddress): Problem {
  return {
    code: 'port-held',
    cause: `The sidecar that listened for it has ended, and ${describePortHolder(port)} has taken the port.`,
    remedy: 'Free the port, and run again.',
  };
}

/** Keeps this sidecar's listeners and tunnels in step with the table: a port is open as long as it has a lease. */
export class Ports {
  readonly holdings: Holdings;
  readonly dispatcher: Dispatcher;
  /** Traffic of the tunnels that have closed. */
  readonly pastTraffic = { sent: 0, received: 0 };
  readonly #host: PortsHost;
  readonly #closing = new Set<Promise<void>>();
  /** For each tunnel that another sidecar listens for, the one that was last told so. */
  readonly #listenedForBy = new WeakMap<Tunnel, string>();
  readonly #failedTakeOvers = new WeakMap<Tunnel, number>();
  #lastChange: Promise<unknown> = Promise.resolve();
  #watch: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(self: Self, host: PortsHost) {
    this.#host = host;
    this.holdings = new Holdings(self, host);
    this.dispatcher = new Dispatcher(this.holdings, host);
  }

  /** It has no lease of its own left, but still works for other sidecars' runs. */
  get isBusy(): boolean {
    if (this.isClosingTunnels) return true;
    return this.holdings.listeners.size + this.holdings.tunnels.size + this.dispatcher.underWay > 0;
  }

  get isClosingTunnels(): boolean {
    return this.#closing.size > 0;
  }

  /** Binding takes a moment, in which no other request may decide about ports. */
  inTurn<T>(change: () => Promise<T>): Promise<T> {
    const result = this.#lastChange.then(change);
    this.#lastChange = result.catch(() => undefined);
    return result;
  }

  /** Ends the leases, and closes what nobody else needs. */
  async release(unwanted: (entry: LedgerEntry) => boolean): Promise<void> {
    const places = this.#remove(unwanted).map(({ place }) => place);
    const shared = places.filter(
      (place) => this.holdings.listenerAt(place)?.isShared ?? place.bastion === undefined,
    );
    const peers = shared.length > 0 || this.#hasShared() ? await this.holdings.peers() : [];
    this.#tidy(peers);
    await Promise.all([...this.#closing, ...shared.map((place) => this.#tell(peers, place, () => []))]);
  }

  /**
   * Sees to it that somebody listens for a lease that was just added, and ends the leases that it replaces.
   * False if the port is taken.
   */
  async secure(
    place: ListenAddress,
    peers: readonly Ledger[],
    endsIn: (sidecar: string) => number[],
  ): Promise<boolean> {
    const ended = endsIn(this.holdings.self.files.name);
    if (ended.length > 0) this.holdings.remove(({ id }) => ended.includes(id));
    this.holdings.publish();
    const listens = await this.#tell(peers, place, endsIn);
    if (ended.length > 0 || partiesAt(peers, place).length > 0) this.#tidy(await this.holdings.peers());
    if (place.bastion !== undefined) {
      await Promise.all(this.#closing);
      return true;
    }
    const isShared = peers.some(({ rows }) => rows.some((row) => overlaps(row.place, place)));
    const own = this.holdings.listenerAt(place);
    if (own) own.isShared ||= isShared;
    const isSecured = own !== undefined || listens || (await this.#listen(place, isShared));
    if (isShared || own || listens) this.#watchWhileShared();
    return isSecured;
  }

  /** Answers another sidecar's `share`. It takes no turn, since that sidecar may be waiting in its own. */
  async share(place: ListenAddress, ends: readonly number[]): Promise<boolean> {
    const peers = await this.holdings.peers();
    const listener = this.holdings.listenerAt(place);
    if (listener) listener.isShared = true;
    const lostLease = this.#remove(({ id }) => ends.includes(id)).length > 0;
    // Handing the port over spares each connection a second process, but nobody listens for a moment. So it happens only
    // while the dependents wait for the call that asks. Those of a saved plan's reservation wait for nothing.
    const others = peers.flatMap(({ rows }) => rows.filter((row) => overlaps(row.place, place)));
    const hasOneHeir =
      others.length > 0 && others.every((row) => row.destination && row.sidecar === others[0]?.sidecar);
    const isDue = this.#host.bastion
      ? lostLease && this.holdings.tunnels.at(place).every(({ entries }) => entries.length === 0)
      : others.every(({ lease }) => lease.form === 'planned');
    if (listener && hasOneHeir && isDue) this.#stop(listener);
    this.#tidy(peers);
    if (place.bastion !== undefined) await Promise.all(this.#closing);
    return this.holdings.listenerAt(place) !== undefined;
  }

  /** Frees the local ports before it returns; the promise is for the rest. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.holdings.finish();
    for (const listener of this.holdings.listeners) this.#stop(listener);
    for (const tunnel of this.holdings.tunnels) this.#close(tunnel);
    await Promise.all(this.#closing);
  }

  #remove(unwanted: (entry: LedgerEntry) => boolean): Tunnel[] {
    const affected = this.holdings.remove(unwanted);
    this.holdings.publish();
    return affected;
  }

  /** Whether one of them listens on the port. */
  async #tell(
    peers: readonly Ledger[],
    place: ListenAddress,
    endsIn: (sidecar: string) => number[],
  ): Promise<boolean> {
    const answers = partiesAt(peers, place)
      .filter(({ health }) => health === 'running')
      .map(({ files }) => {
        const ends = endsIn(files.name);
        const patienceMs = ends.length > 0 ? undefined : STRANGER_PATIENCE_MS;
        return ask(files, 'share', { place, ends }, { patienceMs }).catch(() => undefined);
      });
    return (await Promise.all(answers)).includes(true);
  }

  async #listen(place: ListenAddress, isShared: boolean): Promise<boolean> {
    this.#host.capacity.takeDescriptors();
    let stop: () => void;
    const listener: Listener = { place, isShared, stop: () => stop() };
    try {
      stop = await listenLocally(place, (socket) => this.dispatcher.accept(socket, listener));
    } catch (error) {
      if (error instanceof PortTaken) return false;
      throw error;
    }
    this.holdings.addListener(listener);
    // Its lease may have ended meanwhile.
    if (this.#isClosed || this.holdings.tunnels.at(place).length === 0) this.#stop(listener);
    this.holdings.publish();
    return true;
  }

  #stop(listener: Listener): void {
    listener.stop();
    this.holdings.removeListener(listener);
  }

  /** Closes the listeners and tunnels that no lease needs, here or in another sidecar. */
  #tidy(peers: readonly Ledger[]): void {
    const { holdings } = this;
    const table = holdings.tableWith(peers);
    const addresses = new Set(table.map(({ place }) => formatListenAddress(place)));
    for (const listener of holdings.listeners)
      if (!addresses.has(formatListenAddress(listener.place))) this.#stop(listener);
    for (const tunnel of holdings.tunnels) {
      if (tunnel.entries.length > 0) continue;
      // Its connections may be those of another lease's dependents, and are left to finish.
      const [last] = tunnel.lastEntries;
      const was = last && {
        ...last,
        sidecar: '',
        health: 'gone' as const,
        destination: holdings.self.destination(),
      };
      const isOthers =
        was &&
        tunnel.place.bastion === undefined &&
        rowsAt(table, tunnel.place).some((row) => compareRows(was, row) === 'same');
      if (!isOthers || tunnel.connections.count === 0) this.#close(tunnel);
    }
    holdings.publish();
    this.#watchWhileShared();
    this.#host.shrank();
  }

  #close(tunnel: Tunnel): void {
    this.holdings.tunnels.delete(tunnel);
    const closing = tunnel.close(CLOSE_GRACE_MS).then((problems) => {
      const { total, traffic } = tunnel.connections;
      this.pastTraffic.sent += traffic.sent;
      this.pastTraffic.received += traffic.received;
      this.#closing.delete(closing);
      this.#host.log(
        `Closed ${formatListenAddress(tunnel.place)} for ${formatSpec(tunnel.spec)} after ${total} connections`,
      );
      for (const problem of problems)
        this.#host.cutOff(tunnel.entries.length > 0 ? tunnel.entries : tunnel.lastEntries, problem);
      this.#host.shrank();
    });
    this.#closing.add(closing);
  }

  /** The local tunnels that this sidecar does not listen for itself. */
  #guests(): Tunnel[] {
    const { tunnels, listeners } = this.holdings;
    return [...tunnels].filter(
      ({ place }) =>
        place.bastion === undefined && !listeners.at(place).some((one) => one.place.host === place.host),
    );
  }

  #hasShared(): boolean {
    return [...this.holdings.listeners].some(({ isShared }) => isShared) || this.#guests().length > 0;
  }

  /** Other sidecars can end without a word, so their ledgers are watched while a port depends on them. */
  #watchWhileShared(): void {
    if (this.#watch || this.#isClosed || !this.#hasShared()) return;
    this.#watch = setTimeout(() => {
      void this.inTurn(() => this.#keepUp())
        .catch((error: unknown) => this.#host.log(`Cannot keep up a shared port: ${String(error)}`))
        .finally(() => {
          this.#watch = undefined;
          this.#watchWhileShared();
        });
    }, WATCH_MS);
  }

  async #keepUp(): Promise<void> {
    const peers = await this.holdings.peers();
    this.#tidy(peers);
    for (const tunnel of this.#guests()) {
      const { place } = tunnel;
      if (tunnel.entries.length === 0 || this.holdings.listenerAt(place)) continue;
      const holder = peers.find(({ listeners }) => listeners.some((one) => overlaps(one, place)));
      if (holder?.health === 'stopped') this.#host.failed(place, stoppedListener(holder.head.process.pid));
      else if (holder && this.#listenedForBy.get(tunnel) !== holder.files.name) {
        if (await this.#tell([holder], place, () => [])) this.#listenedForBy.set(tunnel, holder.files.name);
      } else if (!holder) await this.#takeOver(tunnel);
    }
  }

  async #takeOver(tunnel: Tunnel): Promise<void> {
    const { place } = tunnel;
    if (await this.#listen(place, true)) {
      this.#host.log(`Took over ${formatListenAddress(place)} from a sidecar that no longer listens`);
      return;
    }
    // Another sidecar may have been quicker, and shows that in its ledger a moment later.
    const tries = (this.#failedTakeOvers.get(tunnel) ?? 0) + 1;
    this.#failedTakeOvers.set(tunnel, tries);
    if (tries === TRIES_BEFORE_WARNING) this.#host.failed(place, takenByStranger(place));
  }
}
