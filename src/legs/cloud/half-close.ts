import { undeliveredBytes } from '../../dial/delivery.ts';
import type { Stream } from '../../dial/link.ts';

/** How long an answer is awaited after the client's half-close. */
export const HALF_CLOSE_MS = 5000;
const STEP_MS = 500;

/**
 * For a stream that has no half-close, and has just been ended. Closing it now would lose the target's answer, so the
 * target gets time to close by itself. Once it has been silent for that long, nobody knows whether the answer is whole:
 * the stream is destroyed, which resets a client that is still there.
 */
export function destroyWhenSilent(stream: Stream, receivedBytes: () => number): void {
  let [received, silentMs] = [receivedBytes(), 0];
  const timer = setInterval(() => {
    const isBusy = receivedBytes() !== received || stream.readableLength > 0 || undeliveredBytes(stream) > 0;
    [received, silentMs] = [receivedBytes(), isBusy ? 0 : silentMs + STEP_MS];
    if (silentMs >= HALF_CLOSE_MS) stream.destroy();
  }, STEP_MS).unref();
  stream.once('close', () => clearInterval(timer));
}
