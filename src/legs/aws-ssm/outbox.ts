import { randomUUID } from 'node:crypto';
import type { Part } from './message.ts';

/** Enough for the full rate over a round trip of half a second. */
const WINDOW = 512;
const MOST_KEPT = 4096;
const RESEND_MS = { first: 200, longest: 5000 };
/** How often a message must be overtaken before only its acknowledgement can be what was lost. */
const MOST_OVERTAKINGS = 8;
/** The agent ignores the first data until its port is ready, while it acknowledges what follows. */
const FIRST_DATA_SEQUENCE = 1;

interface Unacknowledged {
  readonly part: Part;
  /** Places in the order of all sendings. */
  readonly firstTurn: number;
  lastTurn: number;
  sentAt: number;
  waitMs: number;
  overtakings: number;
}

/**
 * Numbers our messages and says which to send again. An agent before 3.2.1041.0 does not acknowledge a message twice, so
 * one whose acknowledgement was lost stays unacknowledged for ever. It must neither hold up the others nor be kept for ever.
 */
export class Outbox {
  readonly #kept = new Map<number, Unacknowledged>();
  readonly #due = new Set<Unacknowledged>();
  #nextSequence = 0;
  #turns = 0;
  #newestAcknowledged = { sequence: -1, turn: -1 };
  #acknowledgedAt = -Infinity;
  #mayProbe = false;

  get size(): number {
    return this.#kept.size;
  }

  get hasRoom(): boolean {
    const inFlight = this.#nextSequence - 1 - this.#newestAcknowledged.sequence;
    return this.#kept.size < MOST_KEPT && (inFlight < WINDOW || this.#mayProbe);
  }

  /** Whether the newest message has arrived. */
  get isFlushed(): boolean {
    return this.#newestAcknowledged.sequence === this.#nextSequence - 1;
  }

  get nextSequence(): number {
    return this.#nextSequence;
  }

  /** How many messages, up to that one, are newer than all that have arrived. */
  inFlightUpTo(sequence: number): number {
    return Math.max(0, sequence - this.#newestAcknowledged.sequence);
  }

  /** The caller sends it now. */
  add(payloadType: number, payload: Buffer, now: number): Part {
    const part = { sequence: this.#nextSequence++, id: randomUUID(), payloadType, payload };
    const turn = this.#turns++;
    const waitMs = RESEND_MS.first;
    this.#kept.set(part.sequence, {
      part,
      firstTurn: turn,
      lastTurn: turn,
      sentAt: now,
      waitMs,
      overtakings: 0,
    });
    this.#mayProbe = false;
    return part;
  }

  /** The caller sends it again now. */
  takeDue(now: number): Part | undefined {
    const [kept] = this.#due;
    if (!kept) return undefined;
    this.#due.delete(kept);
    kept.lastTurn = this.#turns++;
    kept.sentAt = now;
    kept.waitMs = Math.min(kept.waitMs * 2, RESEND_MS.longest);
    return kept.part;
  }

  acknowledge(sequence: number, now: number): void {
    const kept = this.#kept.get(sequence);
    if (!kept) return;
    this.#forget(kept);
    this.#acknowledgedAt = now;
    if (sequence > this.#newestAcknowledged.sequence)
      this.#newestAcknowledged = { sequence, turn: kept.firstTurn };
  }

  /** After a new WebSocket, since nobody knows what the old one still carried. */
  resendAll(): void {
    for (const kept of this.#kept.values()) this.#due.add(kept);
  }

  /** Finds the messages that are due. It is called at a steady pace. */
  review(now: number): void {
    let longestAgo: Unacknowledged | undefined;
    for (const kept of this.#kept.values()) {
      if (this.#due.has(kept) || now - kept.sentAt < kept.waitMs) continue;
      if (kept.lastTurn < this.#newestAcknowledged.turn) this.#overtaken(kept);
      else if (kept.lastTurn < (longestAgo?.lastTurn ?? Infinity)) longestAgo = kept;
    }
    // While acknowledgements come, the rest is merely on its way. Otherwise one is repeated, and one may follow.
    if (longestAgo && now - this.#acknowledgedAt >= RESEND_MS.first) {
      this.#due.add(longestAgo);
      this.#mayProbe = true;
    }
  }

  #overtaken(kept: Unacknowledged): void {
    const hasArrived = ++kept.overtakings > MOST_OVERTAKINGS && kept.part.sequence > FIRST_DATA_SEQUENCE;
    if (hasArrived) this.#forget(kept);
    else this.#due.add(kept);
  }

  #forget(kept: Unacknowledged): void {
    this.#kept.delete(kept.part.sequence);
    this.#due.delete(kept);
  }
}
