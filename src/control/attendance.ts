// A client's part while it waits for a login: it shows the sidecar's notices, and puts its questions to the person.
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Owner } from '../model/lease.ts';
import { JumphostError } from '../model/problem.ts';
import { CLOSED } from '../net/cancellation.ts';
import { withClockStopped } from '../net/deadline.ts';
import { showNotice } from '../system/notices.ts';
import { findTerminalNumber, type Terminal } from '../system/terminal.ts';
import { encodeMessage } from './framing.ts';
import type { Attendance, Interjection, TypedAnswer } from './messages.ts';
import { runtimeFolder } from './runtime-folder.ts';
import { tryStartLock } from './start-lock.ts';

/** A person may be away for the night, and the turn is still theirs. */
const TURN = { pollMs: 100, longestMs: 24 * 3_600_000 };

let terminal: Terminal | undefined;

/** From now on, this process offers the terminal to the sidecars that it waits for. */
export function answerQuestionsIn(own: Terminal | undefined): void {
  terminal = own;
}

export function canAskInTerminal(): boolean {
  return terminal !== undefined;
}

export function attendanceOf({ pid }: Owner): Attendance {
  return { ownerPid: pid, canAsk: canAskInTerminal() };
}

/**
 * Each alias of a run has a plugin of its own, and a script may start several runs in one terminal. If two read the
 * keyboard at once, either might get the answer that was meant for the other.
 */
export async function askInTurn(
  ownerPid: number,
  prompt: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const name = Math.abs((await findTerminalNumber()) || ownerPid)
    .toString(16)
    .padStart(12, '0');
  let unlock;
  while (!(unlock = tryStartLock(runtimeFolder(), name, TURN.longestMs)))
    await sleep(TURN.pollMs, undefined, { signal });
  return (async () => terminal?.ask(prompt, signal))().finally(unlock);
}

function answerAwaited(pid: number): JumphostError {
  return new JumphostError({
    code: 'answer-needed',
    stage: 'login',
    cause: `The login waits for an answer in the terminal of PID ${pid}, and this run may not wait for input.`,
    remedy: 'Answer there, and run again.',
  });
}

/** Handles what the sidecar sends before its reply. If this run may not wait, it destroys the socket with the reason. */
export function attend(socket: Socket, { ownerPid, canAsk }: Attendance): (message: Interjection) => void {
  let question = new AbortController();
  socket.once('close', () => question.abort(CLOSED));
  const send = (answer: TypedAnswer): void => void socket.write(encodeMessage(answer));
  return (message) => {
    if ('notice' in message) {
      showNotice(message.notice);
      return;
    }
    question.abort();
    if ('questionEnded' in message) return;
    const { signal } = (question = new AbortController());
    void withClockStopped(() => new Promise((resolve) => signal.addEventListener('abort', resolve)));
    if ('prompt' in message) {
      const { id, prompt } = message;
      void askInTurn(ownerPid, prompt, signal)
        .catch(() => undefined)
        .then((text) => signal.aborted || send({ id, text }));
    } else if (!canAsk) socket.destroy(answerAwaited(message.askedElsewhere));
  };
}
