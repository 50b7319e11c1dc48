import type { Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { TunnelStatus } from '../control/messages.ts';
import { lossProblem } from '../dial/delivery.ts';
import type { Stream } from '../dial/link.ts';
import type { Session } from '../dial/session.ts';
import type { Table } from '../model/ports/table.ts';
import { PORT_RESERVED } from '../model/ports/wording.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import { formatListenAddress, formatSpec, type ListenAddress, type TunnelSpec } from '../model/tunnel.ts';
import { Canceller, CLOSED } from '../net/cancellation.ts';
import type { Capacity } from './capacity.ts';
import { Connections } from './connections.ts';
import { openForward } from './kinds/forward.ts';
import type { Behaviour, Handler, TunnelContext } from './kinds/kind.ts';
import { openReverse } from './kinds/reverse.ts';
import { openSocks } from './kinds/socks.ts';
import { BULK_BYTES, type RelayFailure, resetSocket } from './relay.ts';

/** What a tunnel needs from the sidecar around it. */
export interface TunnelHost {
  /** Absent in the sidecar that only reserves ports. */
  readonly login?: { readonly session: Session; readonly timeoutMs: number };
  readonly capacity: Capacity;
  connectionBegan(): void;
  connectionEnded(): void;
  /** Throws if the runs that have the tunnel remember other host keys than the login has. */
  checkHostKeys(): void;
  /** Tells the runs that have the tunnel why a connection failed. */
  failed(problem: Problem): void;
}

/** A link's streams may close a moment before it says why. */
const CAUSE_WAIT_MS = 100;

const CUT: Problem = {
  code: 'connection-cut',
  stage: 'forward',
  cause: 'The far side broke it off.',
  remedy: 'Run it again. If it keeps happening, look at the log of the target.',
};

const LOSSES: Readonly<Record<Exclude<RelayFailure['kind'], 'cut'>, Problem>> = {
  refused: lossProblem(
    'The target closed the connection before it had taken all that the client had written.',
  ),
  reset: {
    ...lossProblem("The client's connection was reset while data that it had written was on its way."),
    remedy:
      "A client that closes without reading the target's answer causes that. Let it read to the end, and send the " +
      'data again.',
  },
};

const RESERVATION: Behaviour = {
  handle: () => Promise.reject(new JumphostError(PORT_RESERVED)),
  ready: () => Promise.resolve(),
};

function withLoss(problem: Problem): Problem {
  const cause = `${problem.cause} Data that a client had written may not have arrived.`;
  return { ...problem, cause, lostBytes: true };
}

/** Whether the client of a connection that was never made may believe that its bytes are on their way. */
async function hasWrittenAndLeft(socket: Socket): Promise<boolean> {
  if (socket.readableLength === 0) return false;
  if (socket.readableLength >= BULK_BYTES) return true;
  // Its end shows only once what came before has been read.
  socket.read();
  await nextTurn();
  return socket.readableEnded;
}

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

/** This sidecar's way from one address to one target, and its connections. */
export class Tunnel {
  readonly spec: TunnelSpec;
  readonly listenAddress: ListenAddress;
  readonly behaviour: Behaviour;
  readonly connections: Connections;
  readonly #host: TunnelHost;
  /** The ids of the leases that gave up their claim on the session, until the next connection. */
  readonly idle = new Set<number>();
  /** Set once it closes, when no run has its port any more. */
  #closingProblems: Problem[] | undefined;

  constructor(spec: TunnelSpec, listenAddress: ListenAddress, host: TunnelHost) {
    this.spec = spec;
    this.listenAddress = listenAddress;
    this.#host = host;
    this.connections = new Connections(spec.kind === 'reverse' ? 'stream' : 'socket');
    const context = host.login && {
      ...host.login,
      listenAddress,
      serve: (socket: Socket, handle: Handler): void =>
        this.#serve(socket, (...connection) => {
          host.capacity.admit(socket);
          return handle(...connection);
        }),
      relay: this.#relay.bind(this),
      warn: (error: unknown): void => this.#report(problemOf(error)),
    };
    this.behaviour = context ? behaviourOf(spec, context) : RESERVATION;
  }

  needsSession(leases: Table): boolean {
    if (this.connections.count > 0 || !this.behaviour.handle) return true;
    return leases.some(({ id }) => !this.idle.has(id));
  }

  /** Takes a connection that was made to the local port, and has been admitted. */
  accept(socket: Socket): void {
    if (this.behaviour.handle) this.#serve(socket, this.behaviour.handle);
    else resetSocket(socket);
  }

  /**
   * Delivers what its clients have written, for as long as that makes progress, and resets the connections that are left.
   * Returns the warnings for the runs that had it. Those with `lostBytes` mean that the delivery failed.
   */
  async close(graceMs: number): Promise<Problem[]> {
    const problems = (this.#closingProblems ??= []);
    const ending = this.connections.end(graceMs, this.#host.login?.timeoutMs ?? 0);
    const [, harm] = await Promise.all([this.behaviour.close?.(), ending]);
    return [...problems, ...harm];
  }

  status(held: Table): TunnelStatus {
    const leases = held.map(({ lease }) => lease);
    const named = leases.filter(({ form }) => form === 'data' || form === 'resource');
    return {
      kind: this.spec.kind,
      listen: formatListenAddress(this.listenAddress),
      port: this.listenAddress.port,
      target: formatSpec(this.spec),
      ids: [...new Set(named.map(({ blockId }) => blockId))],
      provisional: leases.every(({ state }) => state !== 'configured'),
      openConnections: this.connections.count,
      totalConnections: this.connections.total,
      ...this.connections.traffic,
    };
  }

  async #relay(socket: Socket, stream: Stream): Promise<void> {
    const lost = this.#host.login?.session.link?.lost;
    const failure = await this.connections.relay(socket, stream);
    if (failure?.kind === 'cut') {
      const own = stream.errored instanceof JumphostError ? stream.errored.problem : CUT;
      const problem = await Promise.race([...(lost ? [lost] : []), sleep(CAUSE_WAIT_MS, own)]);
      this.#report(failure.lostBytes ? withLoss(problem) : problem);
    } else if (failure) this.#report(LOSSES[failure.kind]);
  }

  #report(problem: Problem): void {
    if (this.#closingProblems) this.#closingProblems.push(problem);
    else this.#host.failed(problem);
  }

  #serve(socket: Socket, handle: Handler): void {
    const closed = new Canceller();
    // A socket's error always ends in its close.
    socket.on('error', () => undefined).once('close', () => closed.abort(CLOSED));
    this.idle.clear();
    this.#host.connectionBegan();
    const serve = async (): Promise<void> => {
      try {
        this.#host.checkHostKeys();
        await handle(socket, closed);
      } catch (error) {
        const clientLeft = closed.aborted && problemOf(error).code === 'cancelled';
        const isLoss = await hasWrittenAndLeft(socket);
        if (!clientLeft) this.#report(isLoss ? withLoss(problemOf(error)) : problemOf(error));
        resetSocket(socket);
      }
    };
    void this.connections.track(socket, serve()).then(() => this.#host.connectionEnded());
  }
}
