// The real sidecar within the test's process. Only the leg, and the system's word on who is calling, are stand-ins.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { OpenRequest, Operation, RequestOf } from '../../src/control/messages.ts';
import {
  hashRoute,
  newSidecarFiles,
  type SidecarFiles,
  writePidFile,
} from '../../src/control/sidecar-files.ts';
import { ask } from '../../src/control/sidecars.ts';
import type { Link } from '../../src/dial/link.ts';
import type { Lease, Owner } from '../../src/model/lease.ts';
import type { Problem } from '../../src/model/problem.ts';
import type { Route } from '../../src/model/route.ts';
import { listenForControl } from '../../src/sidecar/control-server.ts';
import { OperationServer } from '../../src/sidecar/operations.ts';
import type { Caller, Ends } from '../../src/system/callers/caller.ts';
import { CallerFinder } from '../../src/system/callers/finder.ts';
import { identify } from '../../src/system/processes/processes.ts';
import { Child } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { freePort } from './ports.ts';
import { killAll } from './processes.ts';

/** A process that stands for a run. As `exec`, it asks for its warnings, and none is written to its standard error. */
export async function startRun(): Promise<Owner> {
  const identity = await identify(new Child(['sleep', '600']).pid);
  return { ...identity, command: { name: 'exec', savesPlan: false, skipsConfiguration: false } };
}

export type Client = Owner | 'terminal' | 'another user';

export class InProcessMachine {
  readonly folder = scratchFolder();
  namesCallers = true;
  /** By the client's port. */
  readonly #clients = new Map<number, Client>();
  readonly #sidecars: InProcessSidecar[] = [];

  /** A sidecar whose route ends on this machine. `name` tells routes apart. */
  async startSidecar(name: string): Promise<InProcessSidecar> {
    const route = {
      paths: [[{ kind: 'here', name }]],
      connectTimeoutMs: 500,
      retryLogin: false,
      lingerMs: 0,
    };
    const sidecar = await this.startSidecarWith(newSidecarFiles(this.folder, hashRoute(route)));
    sidecar.adopt(route);
    return sidecar;
  }

  /** As a plugin starts one: its route comes with the first `attach`. Every leg of it ends on this machine. */
  async startSidecarWith(files: SidecarFiles): Promise<InProcessSidecar> {
    const find = (ends: Ends): Caller | undefined => this.#callerOf(this.#clients.get(ends.client.port));
    const callers = new CallerFinder({ needs: 'a test', find: (all) => Promise.resolve(all.map(find)) });
    const sidecar = new InProcessSidecar(files, callers, await identify(process.pid));
    await sidecar.listen();
    this.#sidecars.push(sidecar);
    return sidecar;
  }

  /** Ends a run, and has each sidecar look at its runs, as a timer does in a sidecar's own process. */
  async endRun({ pid }: Owner): Promise<void> {
    await killAll([pid]);
    for (const sidecar of this.#sidecars) await sidecar.reapRuns();
  }

  async connect(port: number, client: Client): Promise<Socket> {
    const localPort = await freePort();
    this.#clients.set(localPort, client);
    const socket = connect({ host: '127.0.0.1', port, localPort, allowHalfOpen: true });
    onCleanUp(() => socket.destroy());
    await once(socket, 'connect');
    return socket;
  }

  #callerOf(client: Client | undefined): Caller | undefined {
    if (!this.namesCallers) return undefined;
    // A client that the test did not make is the sidecar, looking for itself.
    const lineage =
      client === undefined
        ? [{ pid: process.pid, startedAt: '' }]
        : typeof client === 'object'
          ? [client]
          : [];
    const ancestors = lineage.map((one) => ({ ...one, program: 'terraform' }));
    return { user: 'UID 1001', isThisUserOrRoot: client !== 'another user', ancestors };
  }
}

export class InProcessSidecar {
  readonly files;
  readonly warnings: Problem[] = [];
  /** The streams that it has opened through its route. */
  readonly streams: Duplex[] = [];
  readonly #operations: OperationServer;
  readonly #identity;

  constructor(files: SidecarFiles, callers: CallerFinder, identity: Owner) {
    this.files = files;
    this.#identity = identity;
    const establish = (below: Link): Promise<Link> => {
      const open: Link['connect'] = async (...args) => {
        const stream = await below.connect(...args);
        this.streams.push(stream);
        return stream;
      };
      return Promise.resolve({ ...below, connect: open });
    };
    const legs = { secrets: () => [], load: () => Promise.resolve({ establish }) };
    const surroundings = {
      files: this.files,
      process: identity,
      log: () => undefined,
      legs,
      callers,
      revivals: undefined,
    };
    this.#operations = new OperationServer(surroundings, () => undefined);
  }

  adopt(route: Route): void {
    this.#operations.adopt(route);
  }

  async reapRuns(): Promise<void> {
    await this.#operations.sidecar?.runs.reap();
  }

  async listen(): Promise<void> {
    const control = await listenForControl(this.files.socket, (envelope, signal, client) =>
      this.#operations.answer(envelope, signal, client),
    );
    writePidFile(this.files, this.#identity);
    onCleanUp(async () => {
      control.close();
      await this.#operations.sidecar?.close({ isFollowed: false });
    });
  }

  ask<Name extends Operation>(operation: Name, request: RequestOf<Name>): Promise<unknown> {
    return ask(this.files, operation, request, { warn: (problem) => this.warnings.push(problem) });
  }

  /** Asks for `port`, to the target on `targetPort`. */
  open(
    port: number,
    targetPort: number,
    lease: Partial<Lease> & Pick<Lease, 'owner' | 'blockId'>,
  ): Promise<unknown> {
    const defaults = {
      form: 'resource',
      state: 'configured',
      access: 'user',
      key: '0',
      portSource: 'configured',
    } as const;
    const request: OpenRequest = {
      lease: { ...defaults, plugin: { pid: process.pid, startedAt: 0 }, ...lease },
      spec: { kind: 'forward', target: { host: '127.0.0.1', port: targetPort } },
      listenAddress: { host: '127.0.0.1', port },
    };
    return this.ask('open', request);
  }
}
