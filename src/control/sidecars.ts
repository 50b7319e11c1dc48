import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../model/duration.ts';
import type { Owner } from '../model/lease.ts';
import { LIMITS } from '../model/limits.ts';
import { errnoOf, JumphostError, type Problem } from '../model/problem.ts';
import type { Cancellation } from '../net/cancellation.ts';
import { isTimeout, withDeadline } from '../net/deadline.ts';
import { attend, attendanceOf } from './attendance.ts';
import { encodeMessage, readMessages } from './framing.ts';
import {
  type Attendance,
  type Interjection,
  type Operation,
  PROTOCOL_VERSION,
  type Reply,
  type RequestOf,
  type ResultOf,
} from './messages.ts';
import { getProof } from './pipe-proof.ts';
import { isStillRunning } from '../system/processes/processes.ts';
import { listSidecars, readPidFile, removeSidecarFiles, type SidecarFiles } from './sidecar-files.ts';

export { listSidecars };

const ANSWER_TIMEOUT_MS = 15_000;
/** For a sidecar that serves only other runs, and that this one can do without. */
export const OTHER_RUN_PATIENCE_MS = 3000;
const BUSY_RETRY_MS = 20;

export interface AskOptions {
  readonly signal?: AbortSignal;
  /** How long the operation itself may rightly take. */
  readonly workMs?: number;
  /** How much longer to wait for the answer. */
  readonly patienceMs?: number;
  readonly warn?: (problem: Problem) => void;
  /** The request waits for the login on behalf of this run, whose person gets the login's notices and questions. */
  readonly attendsFor?: Owner;
}

function silence(sidecar: SidecarFiles, timeoutMs: number): JumphostError {
  const pid = readPidFile(sidecar)?.pid ?? 'unknown';
  return new JumphostError({
    code: 'sidecar-failed',
    cause: `The sidecar with PID ${pid} did not answer within ${formatDuration(timeoutMs)}.`,
    remedy: `If it is stopped, continue or end it, and run again. Its log is ${sidecar.logFile}.`,
  });
}

/** Returns whether it still runs. */
async function sweepIfDead(sidecar: SidecarFiles): Promise<boolean> {
  const identity = readPidFile(sidecar);
  const runs = identity !== undefined && (await isStillRunning(identity));
  if (!runs) removeSidecarFiles(sidecar);
  return runs;
}

async function provesItself(sidecar: SidecarFiles, pipe: Socket): Promise<boolean> {
  const key = readPidFile(sidecar)?.pipeKey;
  return key !== undefined && getProof(pipe, key);
}

function readReply(socket: Socket, attendance: Attendance | undefined): Promise<unknown> {
  const interject = attendance && attend(socket, attendance);
  return new Promise((resolve) => {
    readMessages(socket, (message) => {
      const isReply = !interject || typeof message !== 'object' || message === null || 'warnings' in message;
      if (isReply) resolve(message);
      else interject(message as Interjection);
      return isReply;
    });
  });
}

/** One connection carries one request; closing it cancels the request. */
async function exchange(
  sidecar: SidecarFiles,
  message: string,
  attendance: Attendance | undefined,
  signal: Cancellation,
): Promise<unknown> {
  for (;;) {
    signal.throwIfAborted();
    let failure: string | undefined;
    const socket = connect(sidecar.socket).on('error', (error) => (failure = errnoOf(error)));
    const hangUp = (): void => void socket.destroy();
    signal.addEventListener('abort', hangUp);
    const isGenuine = process.platform !== 'win32' || (await provesItself(sidecar, socket));
    if (isGenuine) socket.write(message);
    const reply = isGenuine ? await readReply(socket, attendance) : undefined;
    signal.removeEventListener('abort', hangUp);
    hangUp();
    if (reply !== undefined) return reply;
    signal.throwIfAborted();
    if (socket.errored instanceof JumphostError) throw socket.errored;
    const mayBeDead =
      !isGenuine || failure === 'ECONNREFUSED' || failure === 'ENOENT' || failure === 'ENOTSOCK';
    const runs = mayBeDead && (await sweepIfDead(sidecar));
    // While its queue is full, a socket says "try again" on Linux, but refuses on macOS: see listen(2).
    const isBusy = process.platform === 'darwin' ? runs && failure === 'ECONNREFUSED' : failure === 'EAGAIN';
    if (!isBusy) return undefined;
    await sleep(BUSY_RETRY_MS);
  }
}

/** Undefined if the sidecar is gone, is leaving, or speaks another version of the protocol. */
export async function ask<Name extends Operation>(
  sidecar: SidecarFiles,
  operation: Name,
  request: RequestOf<Name>,
  { signal, workMs = 0, patienceMs = ANSWER_TIMEOUT_MS, warn, attendsFor }: AskOptions = {},
): Promise<ResultOf<Name> | undefined> {
  const attendance = attendsFor && attendanceOf(attendsFor);
  const message = encodeMessage({ protocol: PROTOCOL_VERSION, operation, request, attendance });
  if (Buffer.byteLength(message) > LIMITS.controlMessageBytes) {
    throw new JumphostError({
      code: 'limit',
      cause: `The tunnel's settings take more than ${LIMITS.controlMessageBytes} bytes.`,
      remedy: 'Look for a setting or an environment variable that holds a large file by mistake.',
    });
  }
  const timeoutMs = workMs + patienceMs;
  const reply = (await withDeadline({ timeoutMs, signal }, (limit) =>
    exchange(sidecar, message, attendance, limit),
  ).catch((error: unknown) => {
    throw isTimeout(error) && !signal?.aborted ? silence(sidecar, timeoutMs) : error;
  })) as Reply<ResultOf<Name>> | undefined;
  if (!reply) return undefined;
  for (const warning of reply.warnings) warn?.(warning);
  if ('problem' in reply) throw new JumphostError(reply.problem);
  return reply.result;
}

/** The answers of those that answer. A sidecar that hangs serves another route, and fails no one else. */
export async function askAll<Name extends Operation>(
  sidecars: readonly SidecarFiles[],
  operation: Name,
  request: RequestOf<Name>,
  options: AskOptions = {},
): Promise<NonNullable<ResultOf<Name>>[]> {
  const outcomes = await Promise.allSettled(
    sidecars.map((sidecar) => ask(sidecar, operation, request, options)),
  );
  options.signal?.throwIfAborted();
  return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? (outcome.value ?? []) : []));
}
