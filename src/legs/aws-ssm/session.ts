import { randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import { runAttempt } from '../../dial/shared-work.ts';
import { type Address, formatAddress } from '../../model/address.ts';
import { JumphostError, type Problem, problemOf } from '../../model/problem.ts';
import { Backoff } from '../../net/backoff.ts';
import { printable } from '../../system/printable.ts';
import type { AwsClient } from '../aws/client.ts';
import { quoted } from '../../system/redact.ts';
import { openDataChannel, resumeSession, terminateSession, type Ticket } from './calls.ts';
import { DataChannel } from './channel.ts';
import { type SessionConnections, Multiplexer, SingleConnection } from './connections.ts';
import { answerHandshake, type AgentHandshake, isInstanceItself } from './handshake.ts';
import { FLAG, type Part, PAYLOAD } from './message.ts';
import { SessionProblems } from './problems.ts';
import { keepHeapSmall } from './small-heap.ts';
import type { SsmSpec } from './spec.ts';

const TICK_MS = 100;
/** Together less than the three seconds that a sidecar has after a signal. */
const FAREWELL_MS = { flush: 300, call: 2200 };
/** A WebSocket that lasted this long was not refused, so the next one is opened at once. */
const STEADY_MS = 1000;
/** The agent resolves the target's name once for each session. This is how long its answer is relied on. */
const ADDRESS_MS = { usually: 30_000, afterFailedDial: 5000 };

export interface SessionSetup {
  readonly client: AwsClient;
  readonly spec: SsmSpec;
  readonly context: LegContext;
  readonly instanceId: string;
  readonly target: Address;
  /** The agent has ended the session because the target's name does not resolve. */
  onUnknownName(problem: Problem): void;
}

/** One session, from its ticket to its termination. It outlives its WebSockets. */
export class SsmSession {
  readonly problems: SessionProblems;
  /** Resolves when AWS has been told that it is over. */
  readonly terminated: Promise<void>;
  readonly #setup: SessionSetup;
  readonly #channel: DataChannel;
  readonly #clientId = randomUUID();
  /** Its reason is the error of whoever still waits. */
  readonly #over = new AbortController();
  readonly #timer: NodeJS.Timeout;
  #ticket: Ticket;
  #handshake: AgentHandshake | undefined;
  #connections: SessionConnections | undefined;
  #onReady: (() => void) | undefined;
  #attachedAt = 0;
  #backoff = new Backoff();
  #isClosedByAws = false;
  /** By the wall clock, which goes on while this machine sleeps. */
  readonly #startedAt = Date.now();
  #hasFailedDial = false;
  #wasInterrupted = false;
  #isReplaced = false;

  constructor(setup: SessionSetup, ticket: Ticket) {
    this.#setup = setup;
    this.#ticket = ticket;
    this.problems = new SessionProblems(setup.instanceId, formatAddress(setup.target), setup.context.hop);
    this.#channel = new DataChannel(
      {
        received: (part) => this.#receive(part),
        interrupted: (why) => void this.#resume(why),
        closed: (reason) => this.#closedByAws(reason),
        damaged: (fault) => this.end(this.problems.damaged(fault)),
      },
      setup.spec.keepaliveMs,
    );
    this.#timer = setInterval(() => {
      this.#connections?.tick();
      this.#channel.tick();
      if (this.#isReplaced && this.#connections?.isIdle) this.end();
    }, TICK_MS);
    const over = new Promise((resolve) => this.#over.signal.addEventListener('abort', resolve));
    this.terminated = over.then(() => this.#terminate());
  }

  /** Undefined unless the session takes another connection. */
  get vacancy(): SessionConnections | undefined {
    const isOpen = !this.#over.signal.aborted && !this.#isReplaced;
    return isOpen && this.#connections?.hasRoom ? this.#connections : undefined;
  }

  /**
   * Whether a new connection is better off in a new session: the target's name may have moved, or the agent may be
   * resending what a WebSocket has lost, which it does at ten messages a second.
   */
  get isStale(): boolean {
    if (this.#wasInterrupted || this.#channel.isResending) return true;
    const { host } = this.#setup.target;
    if (isIP(host) !== 0 || isInstanceItself(host)) return false;
    return Date.now() - this.#startedAt > ADDRESS_MS[this.#hasFailedDial ? 'afterFailedDial' : 'usually'];
  }

  /** A newer session takes the new connections. This one ends with the last of its own. */
  retire(): void {
    this.#isReplaced = true;
  }

  /** Opens the WebSocket and shakes hands with the agent. If that fails, the session is ended. */
  async open(attempt: Attempt): Promise<SessionConnections> {
    const { signal } = this.#over;
    const stop = (): void => attempt.cancel(signal.reason);
    signal.addEventListener('abort', stop);
    try {
      const ready = new Promise<void>((resolve) => (this.#onReady = resolve));
      await this.#attach(attempt);
      attempt.waitFor(() => this.problems.notStarted('the agent did not answer in time'));
      await attempt.until(ready);
      signal.throwIfAborted();
      return this.#connections as SessionConnections;
    } catch (error) {
      signal.removeEventListener('abort', stop);
      this.end();
      throw error;
    } finally {
      signal.removeEventListener('abort', stop);
    }
  }

  /** Without a problem, we are done with it. */
  end(problem?: Problem): void {
    if (this.#over.signal.aborted) return;
    const reason = problem ?? this.problems.lost('it was closed from this side');
    this.#over.abort(new JumphostError(reason));
    const cut = this.#connections?.cut(reason) ?? 0;
    if (problem && cut > 0) this.#warn(problem);
    else if (problem) this.#log(problem.cause);
  }

  /** SSH reports its own failures, with the stream's diagnosis. */
  #warn(problem: Problem): void {
    if (this.#setup.spec.isCarrier) this.#log(problem.cause);
    else this.#setup.context.warn(problem);
  }

  #log(message: string): void {
    const { context } = this.#setup;
    context.log(`${context.hop}: session ${printable(this.#ticket.sessionId)}: ${message}`);
  }

  async #attach(attempt: Attempt): Promise<void> {
    const socket = await openDataChannel(this.#setup.client, this.#ticket, this.#clientId, attempt);
    this.#attachedAt = performance.now();
    if (this.#over.signal.aborted) socket.terminate();
    else this.#channel.attach(socket);
  }

  #receive({ payloadType, payload }: Part): void {
    if (this.#over.signal.aborted) return;
    if (this.#connections) {
      if (payloadType === PAYLOAD.data) this.#connections.receive(payload);
      const isDialFailure = payloadType === PAYLOAD.flag && payload.equals(flagOf(FLAG.dialFailed));
      this.#hasFailedDial ||= isDialFailure;
      if (isDialFailure) this.#connections.dialFailed();
    } else if (payloadType === PAYLOAD.handshakeRequest && !this.#handshake) {
      const { target, spec } = this.#setup;
      this.#handshake = answerHandshake(payload, target, !spec.isCarrier);
      this.#channel.send(PAYLOAD.handshakeResponse, this.#handshake.response);
      if (this.#handshake.objection) this.end(this.problems.unusable(...this.#handshake.objection));
    } else if (payloadType === PAYLOAD.handshakeComplete && this.#handshake) {
      this.#becomeReady(this.#handshake);
    } else {
      const remedy = 'Use a document that forwards a port, and update the SSM Agent.';
      this.end(this.problems.unusable('the agent sent data without a handshake', remedy));
    }
  }

  #becomeReady({ isMultiplexed, agentVersion }: AgentHandshake): void {
    const owner = {
      channel: this.#channel,
      problems: this.problems,
      warn: (problem: Problem) => this.#warn(problem),
      end: (problem?: Problem) => this.end(problem),
    };
    this.#connections = isMultiplexed ? new Multiplexer(owner) : new SingleConnection(owner);
    const { instanceId, target, spec } = this.#setup;
    // SSH needs the compilers to open an encrypted key.
    if (!spec.isCarrier) keepHeapSmall();
    this.#log(`started through ${instanceId} (agent ${agentVersion}) to ${formatAddress(target)}.`);
    this.#onReady?.();
  }

  #closedByAws(reason: string): void {
    this.#isClosedByAws = true;
    if (reason.includes('no such host')) {
      this.#setup.onUnknownName(this.problems.unknownName());
      this.end(this.problems.unknownName());
      return;
    }
    const said = quoted(reason, this.#setup.context.secrets);
    const why = said ? `AWS closed it, and said: ${said}` : 'AWS closed it';
    this.end(this.#connections ? this.problems.lost(why) : this.problems.notStarted(why));
  }

  async #resume(why: string): Promise<void> {
    if (this.#over.signal.aborted) return;
    this.#wasInterrupted = true;
    this.#log(`resuming, since the WebSocket is gone: ${printable(why)}.`);
    const isSteady = performance.now() - this.#attachedAt > STEADY_MS;
    if (isSteady) this.#backoff = new Backoff();
    try {
      await runAttempt(this.#setup.context.route.connectTimeoutMs, this.#over.signal, async (attempt) => {
        if (!isSteady) await this.#backoff.pause(attempt.signal);
        while (!(await this.#tryToResume(attempt))) await this.#backoff.pause(attempt.signal);
      });
    } catch (error) {
      const { cause, remedy } = problemOf(error);
      this.end({ ...this.problems.lost(`it could not be resumed. ${cause.replace(/\.$/, '')}`), remedy });
    }
  }

  /** False if another try may help. */
  async #tryToResume(attempt: Attempt): Promise<boolean> {
    try {
      const ticket = await resumeSession(this.#setup.client, this.#ticket, attempt);
      if (ticket) this.#ticket = ticket;
      if (ticket) await this.#attach(attempt);
      else this.#closedByAws('');
      return true;
    } catch (error) {
      const problem = problemOf(error);
      if (attempt.signal.aborted || !problem.transient) throw error;
      attempt.waitFor(() => problem);
      return false;
    }
  }

  /** The flag lets the last data through, and ends the session where the call is not allowed. */
  async #terminate(): Promise<void> {
    const channel = this.#channel;
    clearInterval(this.#timer);
    if (this.#connections && !this.#isClosedByAws) {
      channel.setPaused(false);
      channel.send(PAYLOAD.flag, flagOf(FLAG.terminate));
      const giveUpAt = performance.now() + FAREWELL_MS.flush;
      while (!channel.isFlushed && channel.isAttached && performance.now() < giveUpAt) await sleep(5);
    }
    channel.detach();
    try {
      await runAttempt(FAREWELL_MS.call, undefined, (attempt) =>
        terminateSession(this.#setup.client, this.#ticket, attempt),
      );
      this.#log('terminated.');
    } catch (error) {
      this.#log(`could not be terminated. ${problemOf(error).cause}`);
    }
  }
}

function flagOf(value: number): Buffer {
  return Buffer.from([0, 0, 0, value]);
}
