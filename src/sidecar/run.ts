import { closeSync, existsSync, writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { identify } from '../control/processes/processes.ts';
import { runtimeFolder } from '../control/runtime-folder.ts';
import {
  removeSidecarFiles,
  type SidecarFiles,
  sidecarFiles,
  writePidFile,
} from '../control/sidecar-files.ts';
import { SPARE } from '../control/spare.ts';
import { START_REPORT } from '../control/start.ts';
import { messageOf } from '../model/problem.ts';
import { type Answer, listenForControl } from './control-server.ts';
import { type Log, openLog, removeOldLogs } from './log.ts';
import { Operations } from './operations.ts';
import { waitAsSpare } from './spare.ts';

/** The plugin that starts a sidecar attaches at once, unless it was killed. */
const FIRST_ATTACH_MS = 10_000;
const WATCH_MS = 500;
const FAREWELL_MS = { tunnels: 3000, replies: 100 };

async function serve(files: SidecarFiles, log: Log): Promise<void> {
  const identity = await identify(process.pid);
  let leaving = false;
  const leave = (reason: string): void => {
    if (leaving) return;
    leaving = true;
    log(`Exiting: ${reason}`);
    // Ports first: whoever finds this sidecar gone must find them free.
    const closed = operations.sidecar?.close();
    const answered = new Promise((resolve) => control.close(resolve));
    removeSidecarFiles(files);
    void Promise.race([closed, sleep(FAREWELL_MS.tunnels)])
      .then(() => Promise.race([answered, sleep(FAREWELL_MS.replies)]))
      .finally(() => process.exit());
  };

  const operations = new Operations({ files, process: identity, log }, leave);
  const isLeaving = (): boolean => leaving;
  const answer: Answer = async (envelope, signal) => {
    if (isLeaving()) return undefined;
    const reply = await operations.answer(envelope, signal);
    // What the exit cut short is repeated with a new sidecar.
    return ['attach', 'open'].includes(envelope.operation) && isLeaving() ? undefined : reply;
  };
  let control = await listenForControl(files.socket, answer);
  process.once('exit', () => removeSidecarFiles(files));
  writePidFile(files, identity);

  // Without its files nobody would find this sidecar, and its ports would look like a stranger's.
  const restoreFiles = async (): Promise<void> => {
    const hasSocket = process.platform === 'win32' || existsSync(files.socket);
    if (isLeaving() || (hasSocket && existsSync(files.pidFile))) return;
    const { sidecar } = operations;
    if (!sidecar || (sidecar.runs.all.length === 0 && !sidecar.ports.isBusy)) {
      leave('its files were deleted');
      return;
    }
    runtimeFolder({ JUMPHOST_RUNTIME_DIR: files.folder });
    if (!hasSocket) {
      control.close();
      control = await listenForControl(sidecarFiles(files.folder, files.name).socket, answer);
    }
    sidecar.ports.holdings.republish();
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

  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => leave(`it got ${signal}`));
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

async function start(folder: string, name: string): Promise<void> {
  const files = sidecarFiles(folder, name);
  const log = openLog(files.logFile);
  process.on('uncaughtException', (error) => {
    log(`Crashed: ${error.stack ?? error.message}`);
    process.exit(1);
  });
  removeOldLogs(folder);
  await serve(files, log);
}

export async function runSidecar([folder, name, socket, ownerPid]: readonly string[]): Promise<void> {
  if (folder === undefined || name === undefined) throw new Error('The provider starts its sidecar itself.');
  // On a user's own Node, this signal would open a debugger on a process that holds keys.
  if (process.platform !== 'win32') process.on('SIGUSR1', () => undefined);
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
