import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { stallProblem, whileMoving } from '../dial/delivery.ts';
import type { Stream } from '../dial/link.ts';
import type { Problem } from '../model/problem.ts';
import type { Traffic } from '../model/tunnel.ts';
import { type ClientSide, type RelayFailure, Relay, resetSocket } from './relay.ts';

const CLOSED_IN_USE: Problem = {
  code: 'leads-nowhere',
  stage: 'forward',
  cause: 'The tunnel was closed or given another target while the connection was in use.',
  remedy:
    'Let `jumphost_close` wait for the dependent with `depends_on`, or let the dependent refer to the tunnel.',
};

/** The open connections of one tunnel, and what all of them carried. */
export class Connections {
  readonly traffic: Traffic = { sent: 0, received: 0 };
  total = 0;
  readonly #client: ClientSide;
  readonly #open = new Map<Socket, Promise<void>>();
  readonly #relays = new WeakMap<Socket, Relay>();

  constructor(client: ClientSide) {
    this.#client = client;
  }

  get count(): number {
    return this.#open.size;
  }

  /** `served` settles, and never rejects, when the connection is done with. */
  async track(socket: Socket, served: Promise<void>): Promise<void> {
    this.total++;
    this.#open.set(socket, served);
    await served;
    this.#open.delete(socket);
  }

  relay(socket: Socket, stream: Stream): Promise<RelayFailure | undefined> {
    const relay = new Relay(socket, stream, this.traffic);
    this.#relays.set(socket, relay);
    return relay.ended;
  }

  /**
   * Gives the connections `graceMs` to finish. It then delivers what their clients have written, until nothing has moved
   * for `patienceMs`, and resets them. Returns the harm that this did; an idle connection is no loss.
   */
  async end(graceMs: number, patienceMs: number): Promise<Problem[]> {
    if (this.count === 0) return [];
    const before = new Map([...this.#open.keys()].map((socket) => [socket, countsOf(socket)]));
    const allServed = Promise.all(this.#open.values());
    await Promise.race([allServed, sleep(graceMs)]);

    const problems = new Set<Problem>();
    const hasMoved = await whileMoving(allServed, patienceMs, () => {
      let progress = this.count;
      for (const socket of this.#open.keys()) {
        const wasInUse = isInUse(socket, before.get(socket));
        progress += this.#windDown(socket);
        if (wasInUse && socket.destroyed) problems.add(CLOSED_IN_USE);
      }
      return progress;
    });
    const losses = hasMoved ? [] : [...this.#open.keys()].filter((socket) => this.#abandon(socket));
    return losses.length > 0 ? [stallProblem(patienceMs)] : [...problems];
  }

  /** Returns a figure that changes with the connection's progress. */
  #windDown(socket: Socket): number {
    const relay = this.#relays.get(socket);
    relay?.windDown(this.#client);
    if (!relay && !this.#waitsToDeliver(socket)) resetSocket(socket);
    return relay?.progress(this.#client) ?? 0;
  }

  /** Returns whether that lost bytes. */
  #abandon(socket: Socket): boolean {
    const relay = this.#relays.get(socket);
    const isLoss = relay ? relay.abandon(this.#client) : this.#waitsToDeliver(socket);
    resetSocket(socket);
    return isLoss;
  }

  /** For a connection that is still being dialled. */
  #waitsToDeliver(socket: Socket): boolean {
    return this.#client === 'stream' ? socket.connecting : socket.readableLength > 0;
  }
}

interface Counts {
  readonly read: number;
  readonly written: number;
}

function countsOf(socket: Socket): Counts {
  return { read: socket.bytesRead, written: socket.bytesWritten };
}

/** Whether a reset would cut an exchange that has gone on since `before`, in a direction that has not ended. */
function isInUse(socket: Socket, before: Counts | undefined): boolean {
  if (socket.destroyed) return false;
  const isSending = !socket.readableEnded && socket.bytesRead !== before?.read;
  return isSending || (!socket.writableFinished && socket.bytesWritten !== before?.written);
}
