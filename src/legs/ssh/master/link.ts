import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect, type Socket } from 'node:net';
import type { Attempt } from '../../../dial/attempt.ts';
import type { Binding, Link, Stream } from '../../../dial/link.ts';
import { type Address, formatAddress, formatTarget, type Target } from '../../../model/address.ts';
import { errnoOf, JumphostError, messageOf, type Problem } from '../../../model/problem.ts';
import { abortable } from '../../../net/deadline.ts';
import { Serial } from '../../../system/serial.ts';
import { CANCEL_MS, listenRefusedProblem } from '../channel/listen.ts';
import { unansweredProblem } from '../channel/open.ts';
import type { SshSpec } from '../spec.ts';
import { strings, uint32 } from '../wire.ts';
import { ControlConnection, type ControlSocket, REQUEST, SOCKET_PORT } from './control.ts';
import { listenPrivately, openSocketPair, socketPathBeside } from './sockets.ts';
import { type Carried, MasterStream } from './stream.ts';

const REMOTE_FORWARD = 2;
/** Only the server can refuse it, and does so at once. The mux protocol has no other way to hear from the server. */
const PROBE = { host: '127.0.0.1', port: 0 };

/** Connections through the login that a ControlMaster holds. */
export class MasterLink implements Link {
  readonly name: string;
  readonly lost: Promise<Problem>;
  /** Why it was given up. Undefined if it was only closed. */
  failure: string | undefined;
  readonly #file: ControlSocket;
  readonly #keepalive: SshSpec['keepalive'];
  /** Open for as long as the link is, so that ControlPersist counts the master as busy. */
  readonly #watch: ControlConnection;
  /** What is to end with the link. */
  readonly #cuts = new Set<() => void>();
  readonly #connecting = new Serial();
  #lose: (problem: Problem) => void = () => undefined;
  #probedAt: number | undefined;
  #isClosed = false;

  constructor(file: ControlSocket, name: string, keepalive: SshSpec['keepalive']) {
    this.name = name;
    this.#file = file;
    this.#keepalive = keepalive;
    this.#watch = new ControlConnection(file);
    this.lost = new Promise((resolve) => (this.#lose = resolve));
    void this.#watch.closed.then(() => this.#end('it has ended'));
  }

  /** Resolves once the server has answered. A master lives on long after its connection has died. */
  async probe(): Promise<void> {
    await this.#checkMaster();
    (await this.#open(PROBE))?.destroy();
  }

  async connect(target: Target, attempt: Attempt): Promise<Stream> {
    attempt.waitFor(() => unansweredProblem(target, this.name, attempt.limitMs));
    const { intervalMs } = this.#keepalive;
    const doubt = intervalMs > 0 ? setTimeout(() => this.#endIfSilent(), intervalMs) : undefined;
    const opening = this.#open(target).catch((error: unknown) => {
      throw this.#end(messageOf(error));
    });
    const stream = await attempt
      .until(opening)
      .catch((error: unknown) => {
        opening.then((late) => late?.destroy()).catch(() => undefined);
        throw error;
      })
      .finally(() => clearTimeout(doubt));
    if (stream) return stream;
    if ('socketPath' in target)
      throw this.#end(`it did not reach ${target.socketPath}, as OpenSSH before 9.4 never does`);
    throw new JumphostError({
      code: 'target-unreachable',
      stage: 'forward',
      hop: this.name,
      cause: `${this.name} did not connect to ${formatTarget(target)}. ssh's ControlMaster does not pass on the reason.`,
      remedy:
        'Check the name and port as the bastion sees them, that the service is running and admits the bastion, ' +
        'and AllowTcpForwarding and PermitOpen in its sshd_config.',
      tunnelSetting: 'target',
      transient: true,
    });
  }

  /** The socket is named after the address, so that the forward which a killed run left with the master is found again. */
  async listen(address: Address, accept: (stream: Stream) => void, signal: AbortSignal): Promise<Binding> {
    const path = socketPathBeside(this.#file.path, formatAddress(address));
    const refused = new JumphostError(listenRefusedProblem(address, this.name));
    await removeIfStale(path);
    const server = listenPrivately(path).on('connection', (socket) => accept(this.#accepted(socket)));
    await once(server, 'listening').catch(() => Promise.reject(refused));

    const control = new ControlConnection(this.#file);
    const forward = Buffer.concat([uint32(REMOTE_FORWARD), encode(address), encode({ socketPath: path })]);
    const close = async (): Promise<void> => {
      if (!this.#cuts.delete(cut)) return;
      const cancelled = control.request(REQUEST.closeForward, forward);
      await abortable(cancelled, AbortSignal.timeout(CANCEL_MS)).catch(() => undefined);
      control.close();
      server.close();
    };
    const cut = (): void => void close();
    this.#cuts.add(cut);
    try {
      const granted = control.request(REQUEST.openForward, forward).catch((error: unknown) => {
        throw this.#end(messageOf(error));
      });
      if (await abortable(granted, signal)) return { close };
      throw refused;
    } catch (error) {
      await close();
      throw error;
    }
  }

  wentSilent(): boolean {
    return performance.now() - (this.#probedAt ?? Infinity) > this.#keepalive.intervalMs;
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#watch.close();
    for (const cut of this.#cuts) cut();
    return Promise.resolve();
  }

  #checkMaster(): Promise<unknown> {
    return this.#watch.request(REQUEST.aliveCheck);
  }

  /** The system refuses connections past the master's short backlog. */
  #connectInTurn(): Promise<ControlConnection> {
    return this.#connecting.run(async () => {
      const control = new ControlConnection(this.#file);
      await control.greeted;
      return control;
    });
  }

  /** Resolves to undefined if it is refused. ssh closes a descriptor to end a direction, so each has its own pair. */
  async #open(target: Target): Promise<MasterStream | undefined> {
    const { path } = this.#file;
    const control = await this.#connectInTurn();
    const [up, down] = await Promise.all([openSocketPair(path), openSocketPair(path)]).catch(
      (error: unknown) => {
        control.close();
        throw error;
      },
    );
    const close = (): void => control.close();
    const stream = this.#streamOf({ input: down.ours, output: up.ours, closed: control.closed, close });
    let isGranted = false;
    try {
      const body = Buffer.concat([strings(''), encode(target)]);
      isGranted = await control.request(REQUEST.stdioForward, body, [up.theirs, down.theirs]);
      return isGranted ? stream : undefined;
    } finally {
      if (!isGranted) stream.destroy();
      up.theirs.destroy();
      down.theirs.destroy();
    }
  }

  #accepted(socket: Socket): MasterStream {
    const closed = new Promise((resolve) => socket.once('close', resolve));
    return this.#streamOf({ input: socket, output: socket, closed, close: () => socket.destroy() });
  }

  #streamOf(carried: Carried): MasterStream {
    const stream = new MasterStream(carried, () => this.#checkMaster());
    const cut = (): void => {
      stream.destroy(new Error("The connection through ssh's ControlMaster was lost."));
      carried.close();
    };
    this.#cuts.add(cut);
    return stream.once('close', () => this.#cuts.delete(cut));
  }

  /** Tells a silent target from a silent server. Each probe is a line in the server's log, so none is sent otherwise. */
  #endIfSilent(): void {
    if (this.#probedAt !== undefined) return;
    this.#probedAt = performance.now();
    const { intervalMs, countMax } = this.#keepalive;
    abortable(this.probe(), AbortSignal.timeout(intervalMs * Math.max(1, countMax))).then(
      () => (this.#probedAt = undefined),
      () => this.#end('the server stopped answering it'),
    );
  }

  #end(reason: string): JumphostError {
    const problem: Problem = {
      code: 'connection-lost',
      stage: 'forward',
      hop: this.name,
      cause: `The ControlMaster at ${this.#file.path} no longer carries the tunnels: ${reason}.`,
      remedy:
        'Connections that were in flight are cut. Later ones use a new master, or a login of their own.',
      transient: true,
    };
    if (!this.#isClosed) this.failure = reason;
    this.#lose(problem);
    void this.close();
    return new JumphostError(problem);
  }
}

function encode(target: Target): Buffer {
  if ('socketPath' in target) return Buffer.concat([strings(target.socketPath), uint32(SOCKET_PORT)]);
  if ('host' in target) return Buffer.concat([strings(target.host), uint32(target.port)]);
  throw new Error(`SSH cannot forward to ${formatTarget(target)}.`);
}

async function removeIfStale(path: string): Promise<void> {
  const socket = connect(path);
  await once(socket, 'connect').catch((error: unknown) => errnoOf(error) === 'ECONNREFUSED' && rmSync(path));
  socket.destroy();
}
