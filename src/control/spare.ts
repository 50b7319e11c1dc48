// Terraform launches a provider twice before the launch that opens tunnels. The first of these starts a spare: a
// process that loads a sidecar's code meanwhile, and then waits to be given a sidecar's name. Until then it has no
// route, no PID file and no log, and connects to nothing. Whatever goes wrong with it costs only the time it saves.
import { createHash } from 'node:crypto';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import type { Owner } from '../model/lease.ts';
import { encodeMessage, readMessage } from './framing.ts';
import { checkHealth } from './health.ts';
import { readLedgers } from './ledger.ts';
import { runtimeFolder } from './runtime-folder.ts';
import { listSidecars, LONGEST_SOCKET_PATH, newSidecarFiles, type SidecarFiles } from './sidecar-files.ts';
import { OTHER_RUN_PATIENCE_MS } from './sidecars.ts';

/** Stands in place of a sidecar's name in its arguments. The socket and the owner's PID follow. */
export const SPARE = 'spare';
/** A run that has opened no tunnel by then is too long for the saving to matter. */
export const SPARE_LIFETIME_MS = 60_000;

export interface SpareRequest {
  readonly name: string;
}

export interface SpareReply {
  readonly listens: true;
}

const TUNNELLING_COMMANDS = ['plan', 'apply', 'destroy', 'refresh', 'import'];

/** A spare serves only its own run, so that a sidecar lives where the plugin would have started it. */
function socketOfSpare(folder: string, { pid, startedAt }: Owner): string | undefined {
  const run = createHash('sha256').update(JSON.stringify([process.execPath, pid, startedAt]));
  const socket = join(folder, `${run.digest('hex').slice(0, 12)}.${SPARE}`);
  // Any user could take a pipe whose name can be foreseen.
  const isUsable = process.platform !== 'win32' && Buffer.byteLength(socket) <= LONGEST_SOCKET_PATH;
  return isUsable ? socket : undefined;
}

/** It also removes the sockets of spares that were killed. */
function hasSpare(folder: string): boolean {
  const sockets = readdirSync(folder).filter((entry) => entry.endsWith(`.${SPARE}`));
  const recent = sockets.filter((entry) => {
    const madeAt = statSync(join(folder, entry), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Math.abs(Date.now() - madeAt) < SPARE_LIFETIME_MS) return true;
    rmSync(join(folder, entry), { force: true });
    return false;
  });
  return recent.length > 0;
}

/** A sidecar whose runs have all just ended is about to exit. One that lingers lists no run. */
async function hasLastingSidecar(folder: string): Promise<boolean> {
  if (listSidecars(folder).length === 0) return false;
  return (await readLedgers(folder)).some(
    ({ head: { runs } }) => runs.length === 0 || runs.some(({ owner }) => checkHealth(owner) !== 'gone'),
  );
}

/** Starts a spare if the run is likely to need a new sidecar later. It never rejects. */
export async function startSpare(owner: Owner): Promise<void> {
  const { command } = owner;
  // A saved plan's tunnels open at the first launch.
  if (!command || !TUNNELLING_COMMANDS.includes(command.name) || command.planFile !== undefined) return;
  try {
    const folder = runtimeFolder();
    const socket = socketOfSpare(folder, owner);
    // A running sidecar may serve this run too, and runs in parallel have no processor to spare.
    if (socket === undefined || hasSpare(folder) || (await hasLastingSidecar(folder))) return;
    const { spawnSidecar } = await import('./start.ts');
    spawnSidecar([folder, SPARE, socket, String(owner.pid)], 'ignore').on('error', () => undefined);
  } catch {
    // An unusable runtime folder is reported when a tunnel needs it.
  }
}

/** Makes the run's spare a sidecar for that route hash. Undefined if there is none, or it does not answer soon. */
export async function claimSpare(
  folder: string,
  routeHash: string,
  owner: Owner,
): Promise<SidecarFiles | undefined> {
  const path = socketOfSpare(folder, owner);
  if (path === undefined) return undefined;
  const files = newSidecarFiles(folder, routeHash);
  const socket = connect(path).on('error', () => undefined);
  socket.setTimeout(OTHER_RUN_PATIENCE_MS, () => socket.destroy());
  socket.write(encodeMessage({ name: files.name } satisfies SpareRequest));
  const reply = (await readMessage(socket)) as SpareReply | undefined;
  socket.destroy();
  return reply?.listens ? files : undefined;
}
