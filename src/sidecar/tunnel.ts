import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LedgerEntry, TunnelStatus } from '../control/messages.ts';
import type { Stream } from '../dial/link.ts';
import type { Session } from '../dial/session.ts';
import type { Lease } from '../model/lease.ts';
import { PORT_RESERVED } from '../model/ports/wording.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress, type TunnelSpec } from '../model/tunnel.ts';
import { Canceller } from '../net/cancellation.ts';
import type { Capacity } from './capacity.ts';
import { Connections } from './connections.ts';
import { openForward } from './kinds/forward.ts';
import type { Behaviour, Handler, TunnelContext } from './kinds/kind.ts';
import { openReverse } from './kinds/reverse.ts';
import { openSocks } from './kinds/socks.ts';
import { relay, resetSocket } from './relay.ts';

/** What a tunnel needs from the sidecar around it. */
export interface TunnelHost {
  /** Absent in the sidecar that only reserves ports. */
  readonly bastion?: { readonly session: Session; readonly timeoutMs: number };
  readonly capacity: Capacity;
  connectionEnded(): void;
  /** Tells the runs that have the port why a connection to it failed; all runs, if the port is not known. */
  failed(place: ListenAddress | undefined, problem: Problem): void;
}

/** A link's streams may close a moment before it says why. */
const CAUSE_WAIT_MS = 100;

const CUT: Problem = {
  code: 'connection-lost',
  stage: 'forward',
  cause: 'The far side broke it off.',
  remedy: 'Run it again. If it keeps happening, look at the log of the target and of the bastion.',
};

const RESERVATION: Behaviour = {
  handle: () => Promise.reject(new JumphostError(PORT_RESERVED)),
  ready: () => Promise.resolve(),
};

/** Shared, since making an exception with its stack for every connection is slow. */
const CLOSED = new DOMException('The connection was closed.', 'AbortError');

function behaviourOf(spec: TunnelSpec, context: TunnelContext): Behaviour {
  switch (spec.kind) {
    case 'forward':
      return openForward(spec.target, context);
    case 'socks':
      return openSocks(spec.allow, context);
    case 'reverse':
      return openReverse(spec.service, context);
  }
}

/** This sidecar's way from one address to one target: its leases and its connections. */
export class Tunnel {
  readonly id: number;
  readonly spec: TunnelSpec;
  readonly place: ListenAddress;
  readonly behaviour: Behaviour;
  readonly connections = new Connections();
  entries: readonly LedgerEntry[] = [];
  /** What they were before the last of them ended. */
  lastEntries: readonly LedgerEntry[] = [];
  readonly #host: TunnelHost;
  /** The ids of the leases that gave up their claim on the session, until the next connection. */
  readonly idle = new Set<number>();

  constructor(id: number, spec: TunnelSpec, place: ListenAddress, host: TunnelHost) {
    this.id = id;
    this.spec = spec;
    this.place = place;
    this.#host = host;
    const context = host.bastion && {
      ...host.bastion,
      place,
      serve: (socket: Socket, handle: Handler): void =>
        this.#serve(socket, (...connection) => {
          host.capacity.admit(socket);
          return handle(...connection);
        }),
      relay: this.#relay.bind(this),
      warn: (error: unknown): void => host.failed(place, problemOf(error)),
    };
    this.behaviour = context ? behaviourOf(spec, context) : RESERVATION;
  }

  get leases(): Lease[] {
    return this.entries.map(({ lease }) => lease);
  }

  get needsSession(): boolean {
    if (this.connections.count > 0 || !this.behaviour.handle) return true;
    return this.entries.some(({ id }) => !this.idle.has(id));
  }

  /** Takes a connection that was made to the local port, and has been admitted. */
  accept(socket: Socket): void {
    if (this.behaviour.handle) this.#serve(socket, this.behaviour.handle);
    else resetSocket(socket);
  }

  /** Returns whether that cut off a connection in use. */
  async close(graceMs: number): Promise<boolean> {
    const [, wasBusy] = await Promise.all([this.behaviour.close?.(), this.connections.end(graceMs)]);
    return wasBusy;
  }

  status(): TunnelStatus {
    const named = this.leases.filter(({ form }) => form === 'data' || form === 'resource');
    return {
      kind: this.spec.kind,
      listen: formatListenAddress(this.place),
      port: this.place.port,
      target: formatSpec(this.spec),
      ids: [...new Set(named.map(({ blockId }) => blockId))],
      provisional: this.leases.every(({ origin }) => origin !== 'configuration'),
      openConnections: this.connections.count,
      totalConnections: this.connections.total,
      ...this.connections.traffic,
    };
  }

  async #relay(socket: Socket, stream: Stream): Promise<void> {
    const lost = this.#host.bastion?.session.link?.lost;
    const onCut = (): void => {
      const own = stream.errored instanceof JumphostError ? stream.errored.problem : CUT;
      void Promise.race([...(lost ? [lost] : []), sleep(CAUSE_WAIT_MS, own)]).then((problem) =>
        this.#host.failed(this.place, problem),
      );
    };
    await relay(socket, stream, this.connections.traffic, onCut);
  }

  #serve(socket: Socket, handle: Handler): void {
    const closed = new Canceller();
    // A socket's error always ends in its close.
    socket.on('error', () => undefined).once('close', () => closed.abort(CLOSED));
    this.idle.clear();
    const serve = async (): Promise<void> => {
      try {
        await handle(socket, closed);
      } catch (error) {
        const clientLeft = closed.aborted && problemOf(error).code === 'cancelled';
        if (!clientLeft) this.#host.failed(this.place, problemOf(error));
        resetSocket(socket);
      }
    };
    void this.connections.track(socket, serve()).then(() => this.#host.connectionEnded());
  }
}
