// Waiting for bytes that are on their way, before what carries them is closed.
import { setImmediate as afterPoll, setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../model/duration.ts';
import { JumphostError, type Problem } from '../model/problem.ts';
import type { Link, Stream } from './link.ts';

const STEP_MS = 50;

export function undeliveredBytes(stream: Stream): number {
  return stream.undelivered ?? stream.writableLength;
}

export function lossProblem(cause: string): Problem {
  return {
    code: 'bytes-lost',
    stage: 'forward',
    cause,
    remedy: 'Check what the target has received, and send it again.',
    lostBytes: true,
  };
}

export function stallProblem(patienceMs: number): Problem {
  return {
    ...lossProblem(
      `The tunnel was closed with data on its way, and none of that moved for ${formatDuration(patienceMs)}.`,
    ),
    remedy:
      'Check what the target has received, and send it again. If the target is only slow, raise connect_timeout.',
  };
}

/**
 * Calls `step` again and again, until it returns undefined or `finished` resolves. Otherwise it returns a figure that
 * changes with any progress. Resolves to false once that has stood still for `patienceMs`.
 */
export async function whileMoving(
  finished: Promise<unknown>,
  patienceMs: number,
  step: () => number | undefined,
): Promise<boolean> {
  const isFinished = finished.then(() => true);
  // Steps are counted in place of time, so that a suspended machine uses up no patience.
  for (let last: number | undefined, stillMs = 0; stillMs < patienceMs; stillMs += STEP_MS) {
    const figure = step();
    if (figure === undefined) return true;
    if (figure !== last) [last, stillMs] = [figure, 0];
    // After a timer, what has arrived meanwhile is yet to be read.
    if (await Promise.race([isFinished, sleep(STEP_MS).then(() => afterPoll(false))])) return true;
  }
  return false;
}

/** Gives any leg's link a `close` that first delivers what its streams have taken. */
export function withDelivery(link: Link, patienceMs: number): Link {
  const open = new Set<Stream>();
  function forget(this: Stream): void {
    open.delete(this);
  }
  const track = (stream: Stream): Stream => {
    if (!stream.closed) open.add(stream.on('close', forget));
    return stream;
  };
  const close = async (): Promise<void> => {
    const loss = await deliver([...open].filter(hasBytesOnTheirWay), patienceMs);
    await link.close();
    if (loss) throw new JumphostError({ ...loss, hop: link.name });
  };
  const listen = link.listen?.bind(link);
  let closed: Promise<void> | undefined;
  return {
    name: link.name,
    farEnd: link.farEnd,
    lost: link.lost,
    prepare: link.prepare?.bind(link),
    check: link.check?.bind(link),
    wentSilent: link.wentSilent?.bind(link),
    connect: (target, attempt) => link.connect(target, attempt).then(track),
    listen: listen && ((address, accept, signal) => listen(address, (one) => accept(track(one)), signal)),
    close: () => (closed ??= close()),
  };
}

function hasBytesOnTheirWay(stream: Stream): boolean {
  if (stream.closed || stream.errored) return false;
  if (stream.destroyed) return stream.writableFinished;
  return stream.writableEnded || undeliveredBytes(stream) > 0;
}

/** Resolves to the problem, if bytes are lost. */
async function deliver(streams: readonly Stream[], patienceMs: number): Promise<Problem | undefined> {
  if (streams.length === 0) return undefined;
  const allClosed = Promise.all(streams.map((stream) => new Promise((done) => stream.once('close', done))));
  const hasMoved = await whileMoving(allClosed, patienceMs, () => {
    const left = streams.filter(hasBytesOnTheirWay);
    for (const stream of left) if (stream.writableFinished) stream.destroy();
    return left.length === 0 ? undefined : left.reduce((sum, one) => sum + 1 + undeliveredBytes(one), 0);
  });
  if (!hasMoved) return stallProblem(patienceMs);
  const isLost = streams.some((stream) => stream.errored !== null || undeliveredBytes(stream) > 0);
  return isLost ? lossProblem('A connection ended while its last data was on its way.') : undefined;
}
