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

const LEGACY_DESCRIPTOR = 3;
/** Starting a process holds up the relay for a moment. */
const LEAST_INTERVAL_MS = 100;

/** What a sidecar leaves to the one that follows it. `Handle` is a socket, or its descriptor. */
export interface Legacy<Handle = number> {
  readonly route: Route | null;
  readonly keeping: KeepingTerms;
  /** How many sidecars of this name were killed before. */
  readonly revivals: number;
  readonly listeners: readonly { readonly place: ListenAddress; readonly servers: readonly Handle[] }[];
  /** The system would end them cleanly. The new sidecar resets them. */
  readonly connections: readonly Handle[];
  /** Only if the disk has no room for it. */
  readonly ledger?: [string, unknown][];
}

/** Undefined if the sidecar was killed before it had written all of it. */
export function readLegacy(): Legacy | undefined {
  try {
    return JSON.parse(readFileSync(LEGACY_DESCRIPTOR, 'utf8')) as Legacy;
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
  legacy(): Legacy<Server | Socket> | undefined;
  keeperChanged(): void;
}

/** A process gets its descriptors only at its start, so each change of the legacy takes a new shell. */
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
      if (!this.#isFinal) this.#replaceShell(this.#host.legacy());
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
  bequeath(): void {
    if (this.#timer) this.#replaceShell(this.#host.legacy());
    this.#isFinal = true;
  }

  #replaceShell(legacy: Legacy<Server | Socket> | undefined): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#renewedAt = performance.now();
    const old = this.#shell;
    const sockets = legacy
      ? [...legacy.listeners.flatMap(({ servers }) => servers), ...legacy.connections]
      : [];
    this.#shell = legacy && this.#start(sockets);
    if (old?.kill('SIGKILL')) this.#oldShellsEnded = new Promise((resolve) => old.once('exit', resolve));
    if (legacy) {
      // Only now, so that two shells never both become the sidecar.
      let descriptor = LEGACY_DESCRIPTOR;
      const numbered = (handles: readonly unknown[]): number[] => handles.map(() => ++descriptor);
      const listeners = legacy.listeners.map(({ place, servers }) => ({ place, servers: numbered(servers) }));
      const written: Legacy = { ...legacy, listeners, connections: numbered(legacy.connections) };
      (this.#shell?.stdio[LEGACY_DESCRIPTOR] as Socket | undefined)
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
