import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ledger } from '../../control/ledger.ts';
import type { HandoffAddress, LedgerHead } from '../../control/ledger-format.ts';
import { isSameOwner } from '../../model/lease.ts';
import { type Client, type Routing, routingFor } from '../../model/ports/routing.ts';
import { type HeldLease, leasesAt, type Table } from '../../model/ports/table.ts';
import {
  clientClosedAtOnce,
  connectionRefused,
  PORT_RESERVED,
  portDisputed,
  SIDECAR_LOST,
} from '../../model/ports/wording.ts';
import { type Problem, problemOf } from '../../model/problem.ts';
import type { ListenAddress } from '../../model/tunnel.ts';
import type { Caller } from '../../system/callers/caller.ts';
import type { CallerFinder } from '../../system/callers/finder.ts';
import type { Capacity } from '../capacity.ts';
import type { Keeper } from '../keeper.ts';
import { relay, resetSocket } from '../relay.ts';
import type { Reporter } from '../reporter.ts';
import { clientOf, describeCaller } from './client.ts';
import { connectForHandoff, listenForHandoffs } from './handoff.ts';
import type { LeaseStore } from './lease-store.ts';
import type { Tunnels } from './tunnels.ts';

const RETRY_MS = 50;
/** What a client wrote before it closed is there at once. */
const LAST_WORDS_MS = 50;
/** Most connections are over by then, and cost no new keeper. */
const KEEP_AFTER_MS = 200;

export interface DispatchHost {
  readonly store: LeaseStore;
  readonly tunnels: Tunnels;
  readonly callers: CallerFinder;
  readonly capacity: Capacity;
  readonly keeper: Keeper;
  readonly reporter: Reporter;
  /** How long a connection waits for its port to lead somewhere. */
  readonly waitMs: number;
  head(): LedgerHead;
  connectionEnded(): void;
}

/** A connection, and the table as it is now. */
interface Situation {
  readonly client: Client;
  readonly leases: Table;
  readonly peers: readonly Ledger[];
}

/** `transient` if waiting may help. */
function obstacleOf(routing: Exclude<Routing, { way: 'refused' }>): Problem {
  if (routing.way === 'disputed')
    return { ...portDisputed(routing.between), transient: routing.mayBeSettled };
  if (routing.way === 'reserved') return { ...PORT_RESERVED, transient: routing.routeMayArrive };
  return { ...SIDECAR_LOST, transient: routing.way === 'tunnel' };
}

/** Those of the client's own run, or else all. */
function leasesConcerned({ client, leases }: Situation): Table {
  const own = leases.filter(({ lease }) => client.runs.some((run) => isSameOwner(run, lease.owner)));
  return own.length > 0 ? own : leases;
}

/** Gives each connection to a local port to the tunnel that `routingFor` names, here or in another sidecar. */
export class Dispatcher {
  handoff: HandoffAddress | undefined;
  /** Lasting connections that pass through to another sidecar, whose run must not see a clean end if this one is killed. */
  readonly handedOff = new Set<Socket>();
  readonly #host: DispatchHost;
  /** Each with its port. */
  readonly #admissions = new Map<Promise<unknown>, number>();
  #underWay = 0;

  constructor(host: DispatchHost) {
    this.#host = host;
  }

  /** Connections wait for a tunnel, or pass through to another sidecar. */
  get isBusy(): boolean {
    return this.#underWay > 0;
  }

  accept(socket: Socket, listenAddress: ListenAddress): void {
    if (!this.#makeRoom(socket, () => this.#host.store.at(listenAddress))) return;
    this.#underWay++;
    this.#host.reporter.outputs.keep(this.#host.store.at(listenAddress));
    const admission = this.#admit(socket, listenAddress).catch((error: unknown) => {
      resetSocket(socket);
      this.#host.reporter.failed(this.#host.store.at(listenAddress), problemOf(error));
    });
    this.#admissions.set(admission, listenAddress.port);
    void admission.then(() => {
      this.#admissions.delete(admission);
      this.#done();
    });
  }

  /** Resolves once each connection to their ports is in its tunnel or refused, so that none is lost in between. */
  async settled(leases: Table): Promise<void> {
    const pending = [...this.#admissions].filter(([, port]) =>
      leases.some(({ listenAddress }) => listenAddress.port === port),
    );
    await Promise.all(pending.map(([admission]) => admission));
  }

  /** Before this sidecar has a lease on a port that another one listens on. That one has checked the caller. */
  async listenForHandoffs(): Promise<void> {
    const { store, tunnels } = this.#host;
    this.handoff ??= await listenForHandoffs(
      (socket) => this.#makeRoom(socket, () => store.all),
      (id, socket) => {
        const carrier = store.all.find((held) => held.id === id);
        const tunnel = carrier && tunnels.find(carrier);
        if (tunnel) tunnel.accept(socket);
        else resetSocket(socket);
      },
    );
  }

  #done(): void {
    this.#underWay--;
    this.#host.connectionEnded();
  }

  #makeRoom(socket: Socket, concerned: () => Table): boolean {
    socket.on('error', () => undefined);
    try {
      this.#host.capacity.admit(socket);
      return true;
    } catch (error) {
      resetSocket(socket);
      this.#host.reporter.failed(concerned(), problemOf(error));
      return false;
    }
  }

  async #admit(socket: Socket, listenAddress: ListenAddress): Promise<void> {
    const { store, callers, reporter, waitMs } = this.#host;
    const caller = await callers.find(socket);
    const deadline = performance.now() + waitMs;
    while (!socket.destroyed) {
      const peers = await store.peers();
      const leases = leasesAt(store.tableAt(listenAddress, peers), listenAddress);
      const situation = {
        client: clientOf(caller, [this.#host.head(), ...peers.map(({ head }) => head)]),
        leases,
        peers,
      };
      const routing = routingFor(situation.client, leases);
      if (routing.way === 'refused') {
        const problem = await this.#explainRefusal(socket, listenAddress, caller, routing);
        resetSocket(socket);
        if (problem && leases.length > 0)
          await reporter.refused(
            leases,
            routing.reason === 'other-run' ? situation.client.runs[0] : undefined,
            problem,
          );
        return;
      }
      if (routing.way === 'tunnel' && (await this.#carry(socket, routing.carrier, peers))) return;
      const obstacle = obstacleOf(routing);
      if (obstacle.transient && performance.now() < deadline) await sleep(RETRY_MS);
      else {
        resetSocket(socket);
        reporter.failed(leasesConcerned(situation), obstacle);
      }
    }
  }

  /** Undefined for a client that only looked whether the port is open. */
  async #explainRefusal(
    socket: Socket,
    listenAddress: ListenAddress,
    caller: Caller | undefined,
    { reason }: Extract<Routing, { way: 'refused' }>,
  ): Promise<Problem | undefined> {
    const refusal = connectionRefused(reason, describeCaller(caller), listenAddress);
    if (caller) return refusal;
    const isReadable = await once(socket, 'readable', { signal: AbortSignal.timeout(LAST_WORDS_MS) }).catch(
      () => undefined,
    );
    if (socket.readableLength > 0)
      return reason === 'other-user' ? clientClosedAtOnce(listenAddress) : { ...refusal, lostBytes: true };
    return isReadable || socket.destroyed ? undefined : refusal;
  }

  /** False if the carrier's sidecar did not take the connection. */
  async #carry(socket: Socket, carrier: HeldLease, peers: readonly Ledger[]): Promise<boolean> {
    const peer = peers.find(({ files }) => files.name === carrier.sidecar);
    if (!peer) {
      const tunnel = this.#host.tunnels.find(carrier);
      tunnel?.accept(socket);
      return tunnel !== undefined;
    }
    const { handoff } = peer.head;
    const stream = handoff && (await connectForHandoff(handoff, carrier.id).catch(() => undefined));
    if (stream) void this.#passThrough(socket, stream);
    return stream !== undefined;
  }

  /** The other sidecar knows why it cut a connection, and says so itself. */
  async #passThrough(socket: Socket, stream: Socket): Promise<void> {
    const { keeper } = this.#host;
    const timer = setTimeout(() => {
      this.handedOff.add(socket).add(stream);
      keeper.renewSoon();
    }, KEEP_AFTER_MS);
    this.#underWay++;
    await relay(socket, stream, { sent: 0, received: 0 });
    clearTimeout(timer);
    if (this.handedOff.delete(socket) && this.handedOff.delete(stream)) keeper.renewSoon();
    this.#done();
  }
}
