import { isDeepStrictEqual } from 'node:util';
import type { Ledger } from '../../control/ledger.ts';
import { LIMITS } from '../../model/limits.ts';
import { type HeldLease, isSameTunnel, leasesAt, type Table } from '../../model/ports/table.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress } from '../../model/tunnel.ts';
import type { KeptOutputs } from '../kept-outputs.ts';
import type { HostKeyWitness } from '../host-keys.ts';
import type { Log } from '../log.ts';
import { Tunnel, type TunnelHost } from '../tunnel.ts';
import { ByPort } from './by-port.ts';
import type { LeaseStore } from './lease-store.ts';

/** A client's last bytes may still be on their way when its tunnel closes. */
const CLOSE_GRACE_MS = 300;

type PortAndTarget = Pick<HeldLease, 'listenAddress' | 'spec'>;

function isSameWay(one: PortAndTarget, other: PortAndTarget): boolean {
  return one.listenAddress.host === other.listenAddress.host && isDeepStrictEqual(one.spec, other.spec);
}

export interface TunnelsHost extends Omit<TunnelHost, 'failed' | 'connectionBegan' | 'checkHostKeys'> {
  readonly keyWitness: HostKeyWitness;
  readonly log: Log;
  readonly store: LeaseStore;
  readonly outputs: KeptOutputs;
  /** Tells the runs of these leases why a connection failed. */
  failed(leases: Table, problem: Problem): void;
}

/** This sidecar's tunnels: one for each address and target that its leases name. */
export class Tunnels {
  /** Traffic of the tunnels that have closed. */
  readonly pastTraffic = { sent: 0, received: 0 };
  readonly #host: TunnelsHost;
  readonly #open = new ByPort<Tunnel>();
  readonly #closing = new Set<Promise<void>>();
  /** For a tunnel that has lost leases: those that it had before. */
  readonly #formerLeases = new Map<Tunnel, Table>();
  #connections = 0;

  constructor(host: TunnelsHost) {
    this.#host = host;
  }

  get all(): Tunnel[] {
    return [...this.#open];
  }

  get isClosing(): boolean {
    return this.#closing.size > 0;
  }

  get haveConnections(): boolean {
    return this.isClosing || this.#connections > 0;
  }

  get count(): number {
    return this.#open.size;
  }

  get needSession(): boolean {
    return this.isClosing || this.#open.some((tunnel) => tunnel.needsSession(this.leasesOf(tunnel)));
  }

  at(listenAddress: ListenAddress): Tunnel[] {
    return this.#open.at(listenAddress);
  }

  find(way: PortAndTarget): Tunnel | undefined {
    return this.at(way.listenAddress).find((tunnel) => isSameWay(tunnel, way));
  }

  findOrOpen(way: PortAndTarget): Tunnel {
    return this.find(way) ?? this.#newTunnel(way);
  }

  leasesOf(tunnel: Tunnel): Table {
    return this.#host.store.at(tunnel.listenAddress).filter((held) => isSameWay(held, tunnel));
  }

  /** Ends the leases. Their tunnels stay until `closeUnleased`. */
  endLeases(leases: Table): void {
    for (const tunnel of new Set(leases.flatMap((held) => this.find(held) ?? [])))
      this.#formerLeases.set(tunnel, this.leasesOf(tunnel));
    this.#host.store.remove(leases);
  }

  closeUnleased(peers: readonly Ledger[]): void {
    for (const [tunnel, former] of this.#formerLeases) {
      if (this.leasesOf(tunnel).length > 0) {
        this.#formerLeases.delete(tunnel);
        continue;
      }
      // A lease that was renewed in another sidecar leads to the same place, so connections are left to finish.
      const isRenewed = (): boolean =>
        tunnel.listenAddress.onBastion === undefined &&
        leasesAt(this.#host.store.tableAt(tunnel.listenAddress, peers), tunnel.listenAddress).some((held) =>
          former.some((old) => isSameTunnel(old, held)),
        );
      if (tunnel.connections.count === 0 || !isRenewed()) this.#close(tunnel);
    }
  }

  closeAll(): void {
    for (const tunnel of this.#open) this.#close(tunnel);
  }

  /** Resolves once the tunnels that are closing have delivered what they took. */
  async closed(): Promise<void> {
    await Promise.all(this.#closing);
  }

  #holdersOf(tunnel: Tunnel): Table {
    const leases = this.leasesOf(tunnel);
    return leases.length > 0 ? leases : (this.#formerLeases.get(tunnel) ?? []);
  }

  #newTunnel({ spec, listenAddress }: PortAndTarget): Tunnel {
    if (this.#open.size >= LIMITS.tunnelsPerSidecar) {
      throw new JumphostError({
        code: 'limit',
        stage: 'listen',
        cause: `This route already carries ${LIMITS.tunnelsPerSidecar} tunnels.`,
        remedy: 'Use one `jumphost_socks` in place of many tunnels.',
      });
    }
    const failed = (problem: Problem): void => this.#host.failed(this.#holdersOf(tunnel), problem);
    const connectionBegan = (): void => {
      this.#connections++;
      this.#host.outputs.keep(this.leasesOf(tunnel));
    };
    const connectionEnded = (): void => {
      this.#connections--;
      this.#host.connectionEnded();
    };
    const checkHostKeys = (): void =>
      this.#host.keyWitness.checkRuns(() => this.#holdersOf(tunnel).map(({ lease }) => lease));
    const tunnel: Tunnel = new Tunnel(spec, listenAddress, {
      ...this.#host,
      failed,
      connectionBegan,
      connectionEnded,
      checkHostKeys,
    });
    this.#open.add(tunnel);
    return tunnel;
  }

  #close(tunnel: Tunnel): void {
    const holders = this.#holdersOf(tunnel);
    this.#open.delete(tunnel);
    this.#formerLeases.delete(tunnel);
    const closing = tunnel.close(CLOSE_GRACE_MS).then((problems) => {
      const { total, traffic } = tunnel.connections;
      this.pastTraffic.sent += traffic.sent;
      this.pastTraffic.received += traffic.received;
      this.#closing.delete(closing);
      this.#host.log(
        `Closed ${formatListenAddress(tunnel.listenAddress)} for ${formatSpec(tunnel.spec)} after ${total} connections`,
      );
      for (const problem of problems) this.#host.failed(holders, problem);
      this.#host.connectionEnded();
    });
    this.#closing.add(closing);
  }
}
