import { closeSync, existsSync, rmSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { readLedgerFile } from '../control/ledger.ts';
import { runtimeFolder } from '../control/runtime-folder.ts';
import {
  removeSidecarFiles,
  type SidecarFiles,
  sidecarFiles,
  writePidFile,
} from '../control/sidecar-files.ts';
import { SPARE } from '../control/spare.ts';
import { START_REPORT } from '../control/start.ts';
import { LEGS } from '../legs/kinds.ts';
import { messageOf } from '../model/problem.ts';
import { CallerFinder, callerSearchOfThisSystem } from '../system/callers/finder.ts';
import { closeInheritedDescriptors } from '../system/inherited.ts';
import { sendNoticesTo } from '../system/notices.ts';
import { identify } from '../system/processes/processes.ts';
import { type RequestHandler, listenForControl } from './control-server.ts';
import { type KeptState, readKeptState, REVIVE } from './keeper.ts';
import { type Log, openLog, removeOldLogs } from './log.ts';
import { OperationServer } from './operations.ts';
import { revive } from './revive.ts';
import { waitAsSpare } from './spare.ts';

/** The plugin that starts a sidecar attaches at once, unless it was killed. */
const FIRST_ATTACH_MS = 10_000;
const WATCH_MS = 500;
const FAREWELL_MS = { tunnels: 3000, beforeRevival: 500, replies: 100 };
/** A sidecar that ends this often would go on doing so. */
const MOST_REVIVALS = 10;

async function serve(files: SidecarFiles, log: Log, keptState?: KeptState): Promise<void> {
  const identity = await identify(process.pid);
  const callers = new CallerFinder(await callerSearchOfThisSystem(files.folder));
  let leaving = false;
  const leave = (reason: string, isFollowed = false): void => {
    if (leaving) return;
    leaving = true;
    log(`Exiting: ${reason}`);
    // Ports first: whoever finds this sidecar gone is about to ask for them.
    const closed = operations.sidecar?.close({ isFollowed });
    const answered = new Promise((resolve) => control.close(resolve));
    removeSidecarFiles(files);
    void Promise.race([closed, sleep(isFollowed ? FAREWELL_MS.beforeRevival : FAREWELL_MS.tunnels)])
      .then(() => Promise.race([answered, sleep(FAREWELL_MS.replies)]))
      .finally(() => process.exit());
  };

  const count = keptState ? keptState.revivals + 1 : 0;
  // Windows has no shell that could keep a socket.
  const revivals = process.platform !== 'win32' && count < MOST_REVIVALS ? count : undefined;
  const operations = new OperationServer(
    { files, process: identity, log, legs: LEGS, callers, revivals },
    leave,
  );
  sendNoticesTo((text) => operations.sidecar?.clients.say(text));
  const isLeaving = (): boolean => leaving;
  const answer: RequestHandler = async (envelope, signal, client) => {
    if (isLeaving()) return undefined;
    const reply = await operations.answer(envelope, signal, client);
    // What the exit cut short is repeated with a new sidecar.
    return ['attach', 'open'].includes(envelope.operation) && isLeaving() ? undefined : reply;
  };
  if (keptState) {
    runtimeFolder({ JUMPHOST_RUNTIME_DIR: files.folder });
    // First, since whoever finds the old PID removes the socket.
    writePidFile(files, identity);
    rmSync(files.socket, { force: true });
  }
  let control = await listenForControl(files.socket, answer);
  process.once('exit', () => removeSidecarFiles(files));
  writePidFile(files, identity);
  if (keptState) {
    log('The sidecar before it was ended, and its keeper has started this one');
    const ledger = readLedgerFile(files) ?? new Map(keptState.ledger);
    await revive(operations.adopt(keptState.route), keptState, ledger);
  }

  // Without its files nobody would find this sidecar, and its ports would look like another program's.
  const restoreFiles = async (): Promise<void> => {
    const hasSocket = process.platform === 'win32' || existsSync(files.socket);
    if (isLeaving() || (hasSocket && existsSync(files.pidFile))) return;
    const { sidecar } = operations;
    if (!sidecar?.isNeeded) {
      leave('its files were deleted');
      return;
    }
    runtimeFolder({ JUMPHOST_RUNTIME_DIR: files.folder });
    if (!hasSocket) {
      control.close();
      control = await listenForControl(sidecarFiles(files.folder, files.name).socket, answer);
    }
    sidecar.store.republish();
    writePidFile(files, identity);
    log('Its files were deleted, and are back');
  };
  // One timer serves both, since waking up is most of what an idle sidecar costs.
  let restoring: Promise<unknown> | undefined;
  setInterval(() => {
    void operations.sidecar?.runs.reap();
    // A folder that cannot be made now is tried again.
    restoring ??= restoreFiles()
      .catch(() => undefined)
      .finally(() => (restoring = undefined));
  }, WATCH_MS);

  // A signal may be another job's clean-up, so runs in progress keep their ports. `jumphost close` is final.
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP'])
    process.on(signal, () => leave(`it got ${signal}`, operations.sidecar?.keeper.pid !== undefined));
  setTimeout(() => {
    if (!operations.sidecar) leave('no plugin came');
  }, FIRST_ATTACH_MS).unref();
}

function report(text: string): void {
  try {
    writeSync(START_REPORT.descriptor, text);
    closeSync(START_REPORT.descriptor);
  } catch {
    // The plugin is gone, and the sidecar will follow.
  }
}

async function start(folder: string, name: string, keptState?: KeptState): Promise<void> {
  const files = sidecarFiles(folder, name);
  const log = openLog(files.logFile);
  process.on('uncaughtException', (error) => {
    log(`Crashed: ${error.stack ?? error.message}`);
    process.exit(1);
  });
  removeOldLogs(folder);
  await serve(files, log, keptState);
}

export async function runSidecar([folder, name, socket, ownerPid]: readonly string[]): Promise<void> {
  if (folder === undefined || name === undefined) throw new Error('The provider starts its sidecar itself.');
  // On a user's own Node, this signal would open a debugger on a process that holds keys.
  if (process.platform !== 'win32') process.on('SIGUSR1', () => undefined);
  if (socket === REVIVE) {
    const keptState = readKeptState();
    if (keptState) await start(folder, name, keptState);
    return;
  }
  closeInheritedDescriptors();
  if (name === SPARE && socket !== undefined) {
    await waitAsSpare(socket, Number(ownerPid), (givenName) => start(folder, givenName));
    return;
  }
  try {
    await start(folder, name);
    report(START_REPORT.ready);
  } catch (error) {
    report(messageOf(error));
    process.exit(1);
  }
}
