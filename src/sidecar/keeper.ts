// A shell that has the sidecar's listening sockets too, and waits for the end of a pipe. If the sidecar is killed, its ports
// thus stay bound, and the shell becomes the new sidecar. The route waits unread in another pipe, and is in no file.
import { type ChildProcess, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { KEEPER_NAME, ownCommand } from '../control/own-command.ts';
import type { SidecarFiles } from '../control/sidecar-files.ts';
import type { Route } from '../model/route.ts';
import type { ListenAddress } from '../model/tunnel.ts';
import type { KeepingTerms } from './kept-login.ts';
import type { Log } from './log.ts';

export const REVIVE = 'revive';

const STATE_DESCRIPTOR = 3;
/** Starting a process holds up the relay for a moment. */
const LEAST_INTERVAL_MS = 100;

/** What a sidecar leaves to the one that follows it. `Handle` is a socket, or its descriptor. */
export interface KeptState<Handle = number> {
  readonly route: Route | null;
  readonly keeping: KeepingTerms;
  /** How many sidecars of this name were killed before. */
  readonly revivals: number;
  readonly listeners: readonly {
    readonly listenAddress: ListenAddress;
    readonly servers: readonly Handle[];
  }[];
  /** The system would end them cleanly. The new sidecar resets them. */
  readonly connections: readonly Handle[];
  /** Only if the disk has no room for it. */
  readonly ledger?: [string, unknown][];
}

/** Undefined if the sidecar was killed before it had written all of it. */
export function readKeptState(): KeptState | undefined {
  try {
    return JSON.parse(readFileSync(STATE_DESCRIPTOR, 'utf8')) as KeptState;
  } catch {
    return undefined;
  }
}

/** Node documents no way to pass a socket to a child that leaves the socket at work here. */
function descriptorOf(socket: Server | Socket): number {
  return (socket as unknown as { _handle: { fd: number } })._handle.fd;
}

/** The command is in the environment, so that `ps` does not show a second sidecar. */
function spawnShell({ folder, name }: SidecarFiles, sockets: readonly (Server | Socket)[]): ChildProcess {
  const { argv, env, cwd } = ownCommand(['--sidecar', folder, name, REVIVE]);
  const words = Object.fromEntries(argv.map((word, index) => [`WORD${index}`, word]));
  const script = `read -r _; exec ${Object.keys(words)
    .map((word) => `"$${word}"`)
    .join(' ')}`;
  return spawn('/bin/sh', ['-c', script, KEEPER_NAME], {
    cwd,
    env: { ...env, ...words },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore', 'pipe', ...sockets.map(descriptorOf)],
  });
}

export interface KeeperHost {
  readonly files: SidecarFiles;
  readonly log: Log;
  /** Undefined if no keeper is needed. */
  keptState(): KeptState<Server | Socket> | undefined;
  keeperChanged(): void;
}

/** A process gets its descriptors only at its start, so each change of the kept state takes a new shell. */
export class Keeper {
  readonly #host: KeeperHost;
  #shell: ChildProcess | undefined;
  #renewedAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  #oldShellsEnded: Promise<unknown> = Promise.resolve();
  #nextRenewal: Promise<void> | undefined;
  #isFinal = false;

  constructor(host: KeeperHost) {
    this.#host = host;
  }

  get pid(): number | undefined {
    return this.#shell?.pid;
  }

  renewSoon(): void {
    const waitMs = Math.max(0, this.#renewedAt + LEAST_INTERVAL_MS - performance.now());
    this.#timer ??= setTimeout(() => void this.renew(), waitMs).unref();
  }

  /** Resolves once no shell has a socket that was closed before. */
  renew(): Promise<void> {
    return (this.#nextRenewal ??= this.#oldShellsEnded.then(async () => {
      this.#nextRenewal = undefined;
      if (!this.#isFinal) this.#replaceShell(this.#host.keptState());
      await this.#oldShellsEnded;
    }));
  }

  /** Ends the shell, so that the sidecar's end is final. */
  async dismiss(): Promise<void> {
    this.#isFinal = true;
    this.#replaceShell(undefined);
    await this.#oldShellsEnded;
  }

  /** Leaves the shell as it is, to take over once the sidecar has ended. */
  leaveInCharge(): void {
    if (this.#timer) this.#replaceShell(this.#host.keptState());
    this.#isFinal = true;
  }

  #replaceShell(keptState: KeptState<Server | Socket> | undefined): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#renewedAt = performance.now();
    const old = this.#shell;
    const sockets = keptState
      ? [...keptState.listeners.flatMap(({ servers }) => servers), ...keptState.connections]
      : [];
    this.#shell = keptState && this.#start(sockets);
    if (old?.kill('SIGKILL')) this.#oldShellsEnded = new Promise((resolve) => old.once('exit', resolve));
    if (keptState) {
      // Only now, so that two shells never both become the sidecar.
      let descriptor = STATE_DESCRIPTOR;
      const numbered = (handles: readonly unknown[]): number[] => handles.map(() => ++descriptor);
      const listeners = keptState.listeners.map(({ listenAddress, servers }) => ({
        listenAddress,
        servers: numbered(servers),
      }));
      const written: KeptState = { ...keptState, listeners, connections: numbered(keptState.connections) };
      (this.#shell?.stdio[STATE_DESCRIPTOR] as Socket | undefined)
        ?.on('error', () => undefined)
        .end(JSON.stringify(written));
    }
    if (old ?? this.#shell) this.#host.keeperChanged();
  }

  #start(sockets: readonly (Server | Socket)[]): ChildProcess | undefined {
    const fail = (error: unknown): void => this.#host.log(`No keeper could be started: ${String(error)}`);
    try {
      const shell = spawnShell(this.#host.files, sockets).on('error', fail);
      shell.once('exit', (_, signal) => {
        if (this.#shell !== shell) return;
        this.#shell = undefined;
        if (signal) this.renewSoon();
      });
      return shell.pid === undefined ? undefined : shell;
    } catch (error) {
      fail(error);
      return undefined;
    }
  }
}
