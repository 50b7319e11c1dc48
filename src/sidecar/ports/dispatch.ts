import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { rowsAt, serviceOf } from '../../model/ports/table.ts';
import { PORT_RESERVED, portDisputed } from '../../model/ports/wording.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { formatListenAddress, type ListenAddress } from '../../model/tunnel.ts';
import { checkAccess } from '../access/check.ts';
import { relay, resetSocket } from '../relay.ts';
import type { TunnelHost } from '../tunnel.ts';
import { enterDoor, openDoor } from './door.ts';
import type { Holdings, Listener } from './holdings.ts';

const RETRY_MS = 50;
/** In place of `connect_timeout`, in the sidecar that has no route. */
const ROUTE_WAIT_MS = 15_000;

const NO_CARRIER: Problem = {
  code: 'sidecar-failed',
  stage: 'forward',
  cause: 'The sidecar that has the login for it is stopped or has ended.',
  remedy: 'Continue it, or run again. `jumphost status` lists the sidecars.',
};

/** Gives each connection to a local port to the tunnel that the table names, here or in another sidecar. */
export class Dispatcher {
  /** Connections that wait for a tunnel, or pass through to another sidecar. */
  underWay = 0;
  readonly #holdings: Holdings;
  readonly #host: TunnelHost;

  constructor(holdings: Holdings, host: TunnelHost) {
    this.#holdings = holdings;
    this.#host = host;
  }

  accept(socket: Socket, { place, isShared }: Listener): void {
    socket.on('error', () => undefined);
    try {
      this.#host.capacity.admit(socket);
      const [only, rival] = this.#holdings.tunnels.at(place);
      if (only && !rival && !isShared && this.#host.bastion) {
        checkAccess(socket, only.leases, formatListenAddress(place));
        only.accept(socket);
      } else void this.#dispatch(socket, place);
    } catch (error) {
      this.#refuse(socket, place, error);
    }
  }

  /** Before this sidecar has a lease on a port that another one listens on. */
  async openDoor(): Promise<void> {
    // Whoever knocks has checked the access, and warns of a reset.
    const admit = (socket: Socket): boolean => {
      socket.on('error', () => undefined);
      try {
        this.#host.capacity.admit(socket);
        return true;
      } catch (error) {
        this.#host.failed(undefined, problemOf(error));
        resetSocket(socket);
        return false;
      }
    };
    this.#holdings.door ??= await openDoor(admit, (id, socket) => {
      const tunnel = this.#holdings.tunnel(id);
      if (tunnel) tunnel.accept(socket);
      else resetSocket(socket);
    });
  }

  #refuse(socket: Socket, place: ListenAddress, error: unknown): void {
    resetSocket(socket);
    this.#host.failed(place, problemOf(error));
  }

  async #dispatch(socket: Socket, place: ListenAddress): Promise<void> {
    this.underWay++;
    try {
      const deadline = performance.now() + (this.#host.bastion?.timeoutMs ?? ROUTE_WAIT_MS);
      for (let first = true; !socket.destroyed; first = false) {
        const obstacle = await this.#handOn(socket, place, first);
        if (!obstacle) return;
        if (!obstacle.transient || performance.now() > deadline) throw new JumphostError(obstacle);
        await sleep(RETRY_MS);
      }
    } catch (error) {
      this.#refuse(socket, place, error);
    } finally {
      this.underWay--;
      this.#host.connectionEnded();
    }
  }

  /** Returns what is in the way, if anything is. */
  async #handOn(socket: Socket, place: ListenAddress, checksAccess: boolean): Promise<Problem | undefined> {
    const peers = await this.#holdings.peers();
    const rows = rowsAt(this.#holdings.tableWith(peers), place);
    if (rows.length === 0) {
      resetSocket(socket);
      return undefined;
    }
    const leases = rows.map(({ lease }) => lease);
    if (checksAccess) checkAccess(socket, leases, formatListenAddress(place));
    const { name } = this.#holdings.self.files;
    const service = serviceOf(rows, name);
    if ('disputedBy' in service)
      return { ...portDisputed(service.disputedBy), transient: service.mayBeSettled };

    const [carrier] = service.carriers;
    if (!carrier) {
      if (rows.some(({ destination }) => destination)) return NO_CARRIER;
      // The apply of a saved plan may start a dependent just before it passes on the provider block.
      const mayGetRoute = leases.some(
        ({ owner, form, staysShut }) =>
          owner.command?.planFile !== undefined && form !== 'planned' && !staysShut,
      );
      return { ...PORT_RESERVED, transient: mayGetRoute };
    }
    if (carrier.sidecar === name) {
      this.#holdings.tunnel(carrier.tunnel)?.accept(socket);
      return undefined;
    }
    const door = peers.find(({ files }) => files.name === carrier.sidecar)?.head.door;
    const stream = door && (await enterDoor(door, carrier.tunnel).catch(() => undefined));
    if (!stream) return { ...NO_CARRIER, transient: true };
    // The other sidecar knows why it cut a connection, and says so itself.
    await relay(socket, stream, { sent: 0, received: 0 });
    return undefined;
  }
}
