import { closeSync, openSync } from 'node:fs';
import type { Socket } from 'node:net';
import { devNull } from 'node:os';
import { LIMITS } from '../model/limits.ts';
import { errnoOf, JumphostError } from '../model/problem.ts';

/**
 * With no descriptor left, Node closes new connections as if they were complete, and tells nobody. So some are
 * kept free: for the control socket, the log, a redial, and to accept a connection in order to reset it.
 */
const SPARE_DESCRIPTORS = 24;
/** How long a count of the free descriptors is trusted. */
const RECOUNT_MS = 1000;

function freeDescriptors(upTo: number): number {
  const taken: number[] = [];
  try {
    while (taken.length < upTo) taken.push(openSync(devNull, 'r'));
  } catch (error) {
    if (errnoOf(error) !== 'EMFILE' && errnoOf(error) !== 'ENFILE') return upTo;
  } finally {
    taken.forEach((descriptor) => closeSync(descriptor));
  }
  return taken.length;
}

/** How many more connections and ports the sidecar can take. */
export class Capacity {
  #connections = 0;
  /** Descriptors beyond the spare ones that are known to be free. */
  #room = 0;
  #countedAt = 0;

  /** Its other descriptor may still be open, and is left to the next count. */
  readonly #onClose = (): void => {
    this.#connections--;
    this.#room++;
  };

  /** Counts the connection until it closes. Throws if there is no room for it. */
  admit(socket: Socket): void {
    if (this.#connections >= LIMITS.connectionsPerSidecar) {
      throw new JumphostError({
        code: 'limit',
        stage: 'forward',
        cause: `This route already carries ${LIMITS.connectionsPerSidecar} connections.`,
        remedy: 'Look for a client that does not close its connections.',
      });
    }
    this.takeDescriptors();
    this.#connections++;
    socket.on('close', this.#onClose);
  }

  /** A port takes two, for IPv4 and IPv6, and so may a connection. Throws if they would be spare ones. */
  takeDescriptors(): void {
    if (this.#room < 2 || performance.now() - this.#countedAt > RECOUNT_MS) {
      this.#room = freeDescriptors(2 * SPARE_DESCRIPTORS) - SPARE_DESCRIPTORS;
      this.#countedAt = performance.now();
    }
    if (this.#room >= 2) {
      this.#room -= 2;
      return;
    }
    throw new JumphostError({
      code: 'limit',
      stage: 'forward',
      cause: 'The sidecar has as many files and connections open as the system lets it.',
      remedy:
        'Raise the limit on open files (`ulimit -n`), or look for a client that does not close its connections.',
    });
  }
}
