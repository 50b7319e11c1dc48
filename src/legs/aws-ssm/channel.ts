import { LIMITS } from '../../model/limits.ts';
import type { WebSocket } from '../../net/websocket.ts';
import { Inbox } from './inbox.ts';
import { decode, encodeAcknowledgement, encodePart, type Part, PAYLOAD, PAYLOAD_BYTES } from './message.ts';
import { Outbox } from './outbox.ts';
import { Pacer } from './pacer.ts';

const PACE_MS = 4;
/** Well below the agent's 100 ms between resends. Each arrival wakes the agent, which stretches its rest between messages. */
const ACKNOWLEDGE_MS = 30;
const UNANSWERED_PINGS = 3;
/** The agent mends a single loss well within this time. */
const LONG_GAP_MS = 1000;
/** A peer that sends and never reads must not make our acknowledgements pile up. */
const UNSENT_BYTES = 4 * 1024 * 1024;

export interface ChannelEvents {
  /** In order, each once. */
  received(part: Part): void;
  /** The WebSocket is gone, and the session may live on. */
  interrupted(why: string): void;
  /** The session is over. */
  closed(reason: string): void;
  damaged(fault: string): void;
}

interface Queued {
  readonly payloadType: number;
  bytes: Buffer;
  readonly taken?: (sequence: number) => void;
}

/** An ordered stream with no loss in each direction, over one WebSocket after another. */
export class DataChannel {
  readonly #events: ChannelEvents;
  readonly #keepaliveMs: number;
  readonly #inbox = new Inbox(LIMITS.ssmOutOfOrderBytes);
  readonly #outbox = new Outbox();
  readonly #pacer = new Pacer();
  readonly #queue: Queued[] = [];
  readonly #acknowledgements: Buffer[] = [];
  #socket: WebSocket | undefined;
  #isPaused = false;
  #isPumpDue = false;
  #answersPings = false;
  #pingedAt = 0;
  #unansweredPings = 0;
  #agentHeardAt = performance.now();
  #gaplessAt = performance.now();

  constructor(events: ChannelEvents, keepaliveMs: number) {
    this.#events = events;
    this.#keepaliveMs = keepaliveMs;
  }

  /** Time in which we did not listen is not counted. */
  get agentSilentMs(): number {
    return performance.now() - this.#agentHeardAt;
  }

  /** Whether something that the agent sent may be held up on its way. */
  get isBehind(): boolean {
    return !this.#socket || this.#isPaused || this.#inbox.hasGap;
  }

  /** Whether the agent is making up for many lost messages, which all later ones wait for. */
  get isResending(): boolean {
    return this.#inbox.hasGap && performance.now() - this.#gaplessAt > LONG_GAP_MS;
  }

  get isAttached(): boolean {
    return this.#socket !== undefined;
  }

  get isFlushed(): boolean {
    return this.#queue.length === 0 && this.#outbox.isFlushed;
  }

  bytesInFlight(sequence: number): number {
    return this.#outbox.inFlightUpTo(sequence) * PAYLOAD_BYTES;
  }

  /** Takes a paused socket on which the greeting has been sent. */
  attach(socket: WebSocket): void {
    this.#socket = socket;
    this.#unansweredPings = 0;
    this.#pingedAt = -Infinity;
    let failure = '';
    socket.on('message', (bytes: Buffer, isBinary) => {
      if (this.#socket === socket && isBinary) this.#receive(bytes, socket);
    });
    socket.on('pong', () => {
      this.#answersPings = true;
      this.#unansweredPings = 0;
    });
    socket.on('error', (error) => {
      if (error instanceof RangeError && this.#socket === socket)
        this.#events.damaged(`is not valid (${error.message})`);
      failure = error.message;
    });
    socket.on('close', (code) => this.#interrupt(socket, failure || `it was closed with code ${code}`));
    if (!this.#isPaused) socket.resume();
    this.#outbox.resendAll();
    this.tick();
  }

  detach(): void {
    const socket = this.#socket;
    this.#socket = undefined;
    socket?.terminate();
  }

  /** Data is cut and joined into full messages. `taken` is called when it has left the queue. */
  send(payloadType: number, bytes: Buffer, taken?: (sequence: number) => void): void {
    this.#queue.push({ payloadType, bytes, taken });
    this.#pumpSoon();
  }

  /** The agent has no window, so not reading is the only way to slow it. */
  setPaused(isPaused: boolean): void {
    if (isPaused === this.#isPaused) return;
    this.#isPaused = isPaused;
    if (isPaused) this.#socket?.pause();
    else this.#socket?.resume();
  }

  /** Resends and pings. It is called ten times a second. */
  tick(): void {
    const now = performance.now();
    const socket = this.#socket;
    if (!this.#inbox.hasGap) this.#gaplessAt = now;
    if (this.#isPaused) [this.#agentHeardAt, this.#unansweredPings] = [now, 0];
    else if (socket) this.#outbox.review(now);
    if (socket && this.#keepaliveMs > 0 && now - this.#pingedAt >= this.#keepaliveMs) {
      this.#pingedAt = now;
      // Silence means something only from a peer that has been seen to answer.
      if (this.#answersPings && this.#unansweredPings++ >= UNANSWERED_PINGS)
        this.#interrupt(socket, 'it went silent');
      else socket.ping();
    }
    this.#pump();
  }

  #interrupt(socket: WebSocket, why: string): void {
    if (this.#socket !== socket) return;
    this.detach();
    this.#events.interrupted(why);
  }

  #receive(bytes: Buffer, socket: WebSocket): void {
    const message = decode(bytes);
    this.#unansweredPings = 0;
    if (message.type === 'closed') this.#events.closed(message.reason);
    else if (message.type === 'damaged') this.#events.damaged(message.fault);
    else if (message.type === 'acknowledgement') {
      this.#agentHeardAt = performance.now();
      this.#outbox.acknowledge(message.sequence, this.#agentHeardAt);
      if (this.#queue.length > 0) this.#pumpSoon();
    } else if (message.type === 'part') {
      this.#agentHeardAt = performance.now();
      if (socket.bufferedAmount > UNSENT_BYTES || !this.#inbox.accept(message.part)) return;
      if (this.#acknowledgements.push(encodeAcknowledgement(message.part)) === 1)
        setTimeout(() => this.#acknowledge(), ACKNOWLEDGE_MS);
      for (let part = this.#inbox.take(); part; part = this.#inbox.take()) this.#events.received(part);
    }
  }

  /** With no socket they are dropped, and the agent sends those messages again. */
  #acknowledge(): void {
    for (const bytes of this.#acknowledgements.splice(0)) this.#socket?.send(bytes);
  }

  /** What is written in one turn of the event loop shares a message. */
  #pumpSoon(afterMs?: number): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    const pump = (): void => {
      this.#isPumpDue = false;
      this.#pump();
    };
    if (afterMs === undefined) setImmediate(pump);
    else setTimeout(pump, afterMs);
  }

  #pump(): void {
    const now = performance.now();
    for (let allowed = this.#pacer.allowance(now); allowed > 0; allowed--) {
      const socket = this.#socket;
      if (!socket || socket.bufferedAmount > UNSENT_BYTES) return;
      const part = this.#outbox.takeDue(now) ?? this.#nextPart(now);
      if (!part) return;
      this.#pacer.spend();
      socket.send(encodePart(part));
    }
    this.#pumpSoon(PACE_MS);
  }

  #nextPart(now: number): Part | undefined {
    const first = this.#queue[0];
    if (!first || !this.#outbox.hasRoom) return undefined;
    if (first.payloadType !== PAYLOAD.data) {
      this.#queue.shift();
      return this.#outbox.add(first.payloadType, first.bytes, now);
    }
    const pieces: Buffer[] = [];
    let room = PAYLOAD_BYTES;
    for (let next = this.#queue[0]; next?.payloadType === PAYLOAD.data && room > 0; next = this.#queue[0]) {
      pieces.push(next.bytes.subarray(0, room));
      [room, next.bytes] = [Math.max(0, room - next.bytes.length), next.bytes.subarray(room)];
      if (next.bytes.length === 0) this.#queue.shift()?.taken?.(this.#outbox.nextSequence);
    }
    return this.#outbox.add(PAYLOAD.data, Buffer.concat(pieces), now);
  }
}
