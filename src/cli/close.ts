import { setTimeout as sleep } from 'node:timers/promises';
import { identify, isStillRunning } from '../system/processes/processes.ts';
import { ask } from '../control/sidecars.ts';
import { CommandError, EXIT, UsageError, type CliCommand } from './command.ts';
import { ANSWER_TIMEOUT_MS, parsePid, runningSidecars, type RunningSidecar } from './running.ts';

const POLL_MS = 25;

export const close: CliCommand = {
  name: 'close',
  summary: 'End a sidecar with its tunnels and its login',
  details:
    'A sidecar ends with its run anyway; this is for one that lingers, or that "login" started.\n' +
    'One that a run still uses is left alone unless --force is given.',
  operands: ['[PID]'],
  options: {
    all: { description: 'Close every sidecar' },
    force: { description: 'Also cut off a run that is in progress' },
  },
  async run(invocation) {
    const pid = parsePid(invocation.operands[0]);
    if ((pid !== undefined) === invocation.has('all')) throw new UsageError('Give either a PID or --all.');
    const chosen = (await runningSidecars()).filter((sidecar) => pid === undefined || sidecar.pid === pid);
    if (chosen.length === 0) {
      if (pid !== undefined) throw new CommandError(`No sidecar has the PID ${pid}. See "jumphost status".`);
      invocation.print('No sidecar is running.');
    }
    const closed = await Promise.all(
      chosen.map(async (sidecar) => {
        const obstacle = await stop(sidecar, invocation.has('force'));
        if (obstacle) invocation.warn(`Error: Sidecar ${sidecar.pid} ${obstacle}`);
        else invocation.print(`Closed sidecar ${sidecar.pid}.`);
        return !obstacle;
      }),
    );
    return closed.every(Boolean) ? EXIT.ok : EXIT.failed;
  },
};

/** Resolves once it has ended, or to the reason why it has not. It only asks, and sends no signal. */
async function stop({ pid, files, status }: RunningSidecar, force: boolean): Promise<string | undefined> {
  const byHand = 'Check with ps that it is a sidecar, and end it with kill.';
  if (!status) return `does not answer. ${byHand}`;
  if (status.owners.length > 0 && !force) {
    const owners = status.owners.map((owner) => owner.pid).join(', ');
    const isCommand = status.owners.every(({ command }) =>
      ['login', 'open', 'exec'].includes(command?.name ?? ''),
    );
    return `is in use by ${isCommand ? 'jumphost' : 'Terraform'} (PID ${owners}). Let the run end, or add --force to cut it off.`;
  }
  const identity = await identify(pid);
  const signal = AbortSignal.timeout(ANSWER_TIMEOUT_MS);
  // Whether it ends is the answer that counts.
  await ask(files, 'stop', {}, { signal }).catch(() => undefined);
  while (await isStillRunning(identity)) {
    if (signal.aborted) return `did not end. ${byHand}`;
    await sleep(POLL_MS);
  }
  return undefined;
}
