// The two ways in which a session carries connections: one alone, or many in smux.
import type { Done } from '../../dial/link.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { HALF_CLOSE_MS } from '../cloud/half-close.ts';
import type { DataChannel } from './channel.ts';
import { PAYLOAD } from './message.ts';
import type { SessionProblems } from './problems.ts';
import { COMMAND, encodeFrame, SmuxFrameReader } from './smux.ts';
import { SessionStream } from './stream.ts';

/** An older agent ends a session that is silent for 30 s, and AWS one that is idle for 20 minutes. */
const KEEPALIVE_MS = 10_000;
/** The agent acknowledges each keepalive, unless it is gone or a target that does not read has blocked it. */
const AGENT_SILENCE_MS = { takesNoMore: 25_000, givesUp: 300_000 };

export interface SessionConnections {
  readonly hasRoom: boolean;
  /** No connection depends on the session. */
  readonly isIdle: boolean;
  open(): SessionStream;
  /** Resolves with the problem, if the target does not accept a connection. */
  probe(): Promise<Problem | undefined>;
  receive(bytes: Buffer): void;
  dialFailed(): void;
  tick(): void;
  /** Returns how many connections were cut. */
  cut(problem: Problem): number;
}

export interface ConnectionsHost {
  readonly channel: DataChannel;
  readonly problems: SessionProblems;
  warn(problem: Problem): void;
  /** Without a problem, the session has served its purpose. */
  end(problem?: Problem): void;
}

/** The agent dials as soon as the session starts, and the session ends with the connection. */
export class SingleConnection implements SessionConnections {
  hasRoom = true;
  readonly isIdle = false;
  readonly #channel: DataChannel;
  readonly #stream: SessionStream;

  constructor(owner: ConnectionsHost) {
    this.#channel = owner.channel;
    this.#stream = new SessionStream({
      write: (bytes, taken) => owner.channel.send(PAYLOAD.data, bytes, taken),
      bytesInFlight: (sequence) => owner.channel.bytesInFlight(sequence),
      // SSH has had its own bytes confirmed by then.
      release: (confirmed) => {
        owner.end();
        confirmed?.();
      },
      silence: () => owner.problems.silentTarget(),
    });
    // Only SSH comes this way, and it ends its side only to hang up.
    this.#stream.once('finish', () => this.#stream.destroy());
  }

  open(): SessionStream {
    this.hasRoom = false;
    return this.#stream;
  }

  probe(): Promise<undefined> {
    throw new Error('A session with one connection cannot probe its target.');
  }

  receive(bytes: Buffer): void {
    this.#stream.receive(bytes);
    this.tick();
  }

  dialFailed(): void {
    // The agent closes the session instead.
  }

  tick(): void {
    this.#channel.setPaused(this.#stream.readableLength > LIMITS.ssmUnreadBytes);
  }

  cut(problem: Problem): number {
    this.#stream.fail(problem);
    return 1;
  }
}

export class Multiplexer implements SessionConnections {
  readonly #owner: ConnectionsHost;
  readonly #reader = new SmuxFrameReader();
  readonly #streams = new Map<number, SessionStream>();
  readonly #probes = new Map<number, (problem?: Problem) => void>();
  /** Streams that we have closed. The agent closes its side once the target has their bytes. */
  readonly #unconfirmed = new Map<number, Done>();
  /** A failed dial names no stream. It is one that was open and had received nothing, and is closed next. */
  readonly #suspects = new Set<number>();
  readonly #unanswered = new Set<number>();
  #lastId = 1;
  #keptAliveAt = performance.now();
  /** No less than the streams hold unread. */
  #unreadBytes = 0;
  #pausedAt: number | undefined;

  constructor(owner: ConnectionsHost) {
    this.#owner = owner;
  }

  get hasRoom(): boolean {
    return this.#pausedAt === undefined && this.#owner.channel.agentSilentMs < AGENT_SILENCE_MS.takesNoMore;
  }

  get isIdle(): boolean {
    return this.#streams.size + this.#unconfirmed.size + this.#probes.size === 0;
  }

  open(): SessionStream {
    const id = this.#openId();
    const stream = new SessionStream({
      write: (bytes, taken) => this.#send(COMMAND.data, id, bytes, taken),
      bytesInFlight: (sequence) => this.#owner.channel.bytesInFlight(sequence),
      release: (confirmed) => {
        this.#streams.delete(id);
        if (confirmed) this.#unconfirmed.set(id, confirmed);
        else for (const ids of [this.#suspects, this.#unanswered]) ids.delete(id);
        if (!stream.isClosedByPeer) this.#send(COMMAND.close, id);
      },
      silence: () => this.#owner.problems.silentTarget(),
    });
    this.#streams.set(id, stream);
    return stream;
  }

  /** The agent never confirms a dial, but it answers a close only after the dial, and after the flag of a failure. */
  probe(): Promise<Problem | undefined> {
    const id = this.#openId();
    this.#send(COMMAND.close, id);
    return new Promise((resolve) => this.#probes.set(id, resolve));
  }

  receive(bytes: Buffer): void {
    const frames = this.#reader.read(bytes);
    if (!frames) this.#owner.end(this.#owner.problems.damaged('is not a frame of smux'));
    for (const { command, stream: id, data } of frames ?? []) {
      if (command === COMMAND.close) this.#closed(id);
      if (command !== COMMAND.data) continue;
      this.#suspects.delete(id);
      this.#unanswered.delete(id);
      this.#streams.get(id)?.receive(data);
    }
    this.#unreadBytes += bytes.length;
    if (this.#unreadBytes > LIMITS.ssmUnreadBytes) this.#regulate();
  }

  dialFailed(): void {
    for (const id of this.#unanswered) this.#suspects.add(id);
  }

  tick(): void {
    const now = performance.now();
    const { channel, problems } = this.#owner;
    this.#regulate();
    this.#endHalfClosed(now);
    if (channel.agentSilentMs > AGENT_SILENCE_MS.givesUp)
      this.#owner.end(problems.lost('the agent went silent'));
    if (now - this.#keptAliveAt < KEEPALIVE_MS || this.#pausedAt !== undefined) return;
    this.#keptAliveAt = now;
    this.#send(COMMAND.nothing, 0);
  }

  cut(problem: Problem): number {
    const unfinished = [...this.#streams.values()].filter(({ isClosedByPeer }) => !isClosedByPeer);
    for (const stream of unfinished) stream.fail(problem);
    for (const settle of this.#probes.values()) settle(problem);
    for (const confirmed of this.#unconfirmed.values()) confirmed(new JumphostError(problem));
    this.#unconfirmed.clear();
    return unfinished.length;
  }

  #openId(): number {
    const id = (this.#lastId += 2);
    this.#unanswered.add(id);
    this.#send(COMMAND.open, id);
    return id;
  }

  #send(command: number, id: number, data?: Buffer, taken?: (sequence: number) => void): void {
    this.#owner.channel.send(PAYLOAD.data, encodeFrame(command, id, data), taken);
  }

  #closed(id: number): void {
    const problem = this.#suspects.delete(id) ? this.#owner.problems.dialFailed() : undefined;
    this.#probes.get(id)?.(problem);
    this.#probes.delete(id);
    this.#unconfirmed.get(id)?.(problem && new JumphostError(problem));
    this.#unconfirmed.delete(id);
    this.#unanswered.delete(id);
    const stream = this.#streams.get(id);
    if (stream && problem) this.#reset(stream, problem);
    else stream?.closeFromPeer();
  }

  #reset(stream: SessionStream, problem: Problem): void {
    this.#owner.warn(problem);
    stream.fail(problem);
  }

  /** smux has no flow control for one stream. A slow reader stops them all, so a stalled one must make way. */
  #regulate(): void {
    const streams = [...this.#streams.values()];
    this.#unreadBytes = streams.reduce((sum, { readableLength }) => sum + readableLength, 0);
    const isFull = this.#unreadBytes > LIMITS.ssmUnreadBytes;
    this.#owner.channel.setPaused(isFull);
    this.#pausedAt = isFull ? (this.#pausedAt ?? performance.now()) : undefined;
    if (this.#pausedAt === undefined || performance.now() - this.#pausedAt < LIMITS.ssmStallMs) return;
    const [stalled, waiting] = streams.sort((one, other) => other.readableLength - one.readableLength);
    if (stalled && waiting) this.#reset(stalled, this.#owner.problems.stalled());
  }

  /**
   * Passing a half-close on would close the target's connection, and lose its answer. So the target gets time to
   * close by itself. After that nobody knows whether the answer is whole, and the client is reset. As a rule it has
   * left by then, so this is no failure.
   */
  #endHalfClosed(now: number): void {
    for (const stream of this.#streams.values()) {
      if (!stream.writableFinished || stream.isClosedByPeer) continue;
      if (this.#owner.channel.isBehind || stream.readableLength > 0) stream.activeAt = now;
      else if (now - stream.activeAt > HALF_CLOSE_MS) stream.destroy();
    }
  }
}
