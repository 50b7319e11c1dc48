import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { errnoOf } from '../model/problem.ts';
import { describeRoute, type Route } from '../model/route.ts';
import { ownScope } from './health.ts';
import { OWN_PIPE_KEY } from './pipe-proof.ts';
import type { ProcessIdentity } from '../system/processes/processes.ts';
import { shortSocketFolder } from './runtime-folder.ts';

export const LONGEST_SOCKET_PATH = 103;
const SIDECAR_FILE = /^([\da-f]{12}-[\da-f]{12})\.(\w+)$/;
const LOG_FILE = /^[\da-f]{12}\.log$/;

/**
 * A name is a route's hash and a random part. No name is used twice, so what a dead sidecar left is in nobody's
 * way, and anybody may remove it.
 */
export interface SidecarFiles {
  readonly folder: string;
  readonly name: string;
  readonly routeHash: string;
  readonly pidFile: string;
  readonly socket: string;
  /** It outlasts a sidecar that ends before its runs do. */
  readonly ledger: string;
  /** Shared by all with that hash, so that runs do not pile up logs. */
  readonly logFile: string;
}

/** Narrows the search for a route's sidecar. It shows in argv, so nothing secret goes into it. */
export function hashRoute(route: Route | null): string {
  const recipe = JSON.stringify([ownScope(), route && describeRoute(route)]);
  return createHash('sha256').update(recipe).digest('hex').slice(0, 12);
}

function placeSocket(folder: string, name: string): string {
  if (process.platform === 'win32') return `\\\\.\\pipe\\jumphost-${name}`;
  const beside = join(folder, `${name}.sock`);
  return Buffer.byteLength(beside) <= LONGEST_SOCKET_PATH
    ? beside
    : join(shortSocketFolder(), `${name}.sock`);
}

export function sidecarFiles(folder: string, name: string): SidecarFiles {
  const [routeHash = ''] = name.split('-');
  return {
    folder,
    name,
    routeHash,
    pidFile: join(folder, `${name}.pid`),
    socket: placeSocket(folder, name),
    ledger: join(folder, `${name}.ports`),
    logFile: join(folder, `${routeHash}.log`),
  };
}

export function newSidecarFiles(folder: string, routeHash: string): SidecarFiles {
  return sidecarFiles(folder, `${routeHash}-${randomBytes(6).toString('hex')}`);
}

/** The sidecars that have a PID file, or another of these. That is only a claim: the socket's answer is the proof. */
export function listSidecars(
  folder: string,
  extensions: readonly string[] = ['pid'],
  except?: string,
): SidecarFiles[] {
  const names = listFolder(folder).flatMap((entry) => {
    const [, name, extension = ''] = SIDECAR_FILE.exec(entry) ?? [];
    return name !== undefined && name !== except && extensions.includes(extension) ? [name] : [];
  });
  return [...new Set(names)].map((name) => sidecarFiles(folder, name));
}

/** The folder can be deleted at any moment. */
function listFolder(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return [];
    throw error;
  }
}

/** The logs of running and of ended sidecars. */
export function listLogs(folder: string): string[] {
  return readdirSync(folder)
    .filter((entry) => LOG_FILE.test(entry))
    .map((entry) => join(folder, entry));
}

export function writePidFile(files: SidecarFiles, { pid, startedAt }: ProcessIdentity): void {
  writeFileSync(files.pidFile, '', { mode: 0o600 });
  try {
    writeFileSync(files.pidFile, `${pid}\n${startedAt}\n${OWN_PIPE_KEY ? `${OWN_PIPE_KEY}\n` : ''}`);
  } catch (error) {
    // On a full disk the empty file still leads plugins to the socket.
    if (errnoOf(error) !== 'ENOSPC' && errnoOf(error) !== 'EDQUOT') throw error;
  }
}

/** Undefined if the file is gone or garbled. */
export function readPidFile(
  files: SidecarFiles,
): (ProcessIdentity & { readonly pipeKey?: string }) | undefined {
  try {
    const [, pid, startedAt = '', pipeKey] =
      /^([1-9]\d{0,8})\n(.*)\n(?:(\w+)\n)?$/.exec(readFileSync(files.pidFile, 'utf8')) ?? [];
    return pid === undefined ? undefined : { pid: Number(pid), startedAt, ...(pipeKey && { pipeKey }) };
  } catch {
    return undefined;
  }
}

export function removeSidecarFiles(files: SidecarFiles): void {
  if (process.platform !== 'win32') rmSync(files.socket, { force: true });
  rmSync(files.pidFile, { force: true });
}
