import type { Attempt } from '../../dial/attempt.ts';
import { CachedFailure } from '../../dial/cached-failure.ts';
import type { LegContext } from '../../dial/leg.ts';
import { formatPodTarget, type PodTarget } from '../../model/pod-target.ts';
import { JumphostError, messageOf, type Problem } from '../../model/problem.ts';
import { abortable, isTimeout, pause, withDeadline } from '../../net/deadline.ts';
import type { ApiServer } from './api.ts';
import { type PodEndpoint, findEndpoints } from './pods.ts';
import { ForwardingFailed, PortForward } from './port-forward.ts';
import { problemOfRefusal, ApiRefusal } from './refusals.ts';
import { SpdyWire } from './spdy-wire.ts';
import type { KubernetesSpec } from './spec.ts';
import { Turns } from './turns.ts';
import type { Upgrader } from './upgrader.ts';

/** Labels move and pods stop being ready with no connection failing, so what was found is used no longer. */
export const FRESH_MS = 5000;
/** However many connections wait or fail, the API server is asked no more often. */
const POLL_MS = 500;
const RETRY_MS = POLL_MS + 50;
const MOST_PODS_TRIED = 3;
/** A check sends nothing, so it can afford to wait for a report that a busy node or a proxy delays. */
const CHECK_SETTLE_MS = 100;
/** A free session may have died unnoticed. After this silence, a new one is opened in its place. */
const REUSE_MS = 2000;
/** The API server's words for a failure of the pod's node or runtime. Any other 5xx may be its own, or a proxy's. */
const OF_NODE =
  /error dialing backend|sandbox|rpc error|no preferred addresses|nodes? ".*" not found|host assigned/i;

/** The dial in the pod is confirmed for all but `first try`, whose failure may come later. */
export type Purpose = 'first try' | 'redial' | 'check';

interface PodLookup {
  readonly at: number;
  readonly found: readonly PodEndpoint[] | JumphostError;
}

/** Connects to one target: it finds the pods, stays with one until that itself fails or is not ready, and then moves on. */
export class Forwarder {
  readonly #target: PodTarget;
  readonly #spec: KubernetesSpec;
  readonly #context: LegContext;
  readonly #lookups = new Turns();
  readonly #retries = new Turns();
  readonly #failure = new CachedFailure<JumphostError>();
  #lookup: PodLookup | undefined;
  #current: string | undefined;
  /** Why the last try failed, until one succeeds. */
  #setback: { readonly problem: Problem; readonly at: number } | undefined;
  /** The uids of pods that failed, the latest last. */
  #suspects: string[] = [];

  constructor(target: PodTarget, spec: KubernetesSpec, context: LegContext) {
    this.#target = target;
    this.#spec = spec;
    this.#context = context;
  }

  /** Waits for the API server, for a pod, and unless it is a check, for that to listen. */
  async connect(upgrader: Upgrader, attempt: Attempt, purpose: Purpose): Promise<PortForward> {
    const since = performance.now() - FRESH_MS;
    const tryPods = (part: Attempt): Promise<PortForward> => {
      // A recent answer says more than the silence that the timeout fell into.
      attempt.waitFor(() => (this.#setback && this.#setback.at > since ? this.#setback.problem : part.stuck));
      return this.#tryPods(upgrader, part, purpose);
    };
    for (;;) {
      if (this.#failure.current) throw this.#failure.current;
      try {
        const stream = await attempt.part({ reword: (problem) => problem }, tryPods);
        this.#failure.clear();
        this.#setback = undefined;
        return stream;
      } catch (error) {
        attempt.signal.throwIfAborted();
        if (!(error instanceof JumphostError)) throw error;
        const { problem } = error;
        if (!problem.transient) this.#cache(error);
        const endsCheck = purpose === 'check' && problem.code === 'pod-unreachable';
        if (!problem.transient || endsCheck || problem.code === 'connection-lost') throw error;
        const told = this.#noteSetback(problem);
        attempt.waitFor(() => told);
        // Waiting connections pause in turn, so that their number does not load the API server.
        await this.#retries.take(attempt, async () => {
          if (this.#setback) await pause(RETRY_MS, attempt.signal);
        });
      }
    }
  }

  forgetFailure(): void {
    this.#failure.expire();
    if (this.#lookup?.found instanceof JumphostError) this.#lookup = undefined;
  }

  /** A cut can swallow the kubelet's report, so a fresh report is kept in its place. Gives the one that counts. */
  #noteSetback(problem: Problem): Problem {
    const [last, at] = [this.#setback, performance.now()];
    const isReported = last?.problem.code === 'pod-unreachable' && last.at > at - FRESH_MS;
    if (isReported && problem.code === 'cluster-unreachable') return last.problem;
    this.#setback = { problem, at };
    return problem;
  }

  /** A burst of connections fails once, and so does not lengthen the time for which that is remembered. */
  #cache(error: JumphostError): void {
    if (!this.#failure.current) this.#failure.remember(error);
  }

  async #tryPods(upgrader: Upgrader, attempt: Attempt, purpose: Purpose): Promise<PortForward> {
    const [start, tried] = [performance.now(), new Set<string>()];
    let failure: JumphostError | undefined;
    for (;;) {
      const endpoints = await this.#endpoints(upgrader.api, attempt, failure ? start : start - FRESH_MS);
      const endpoint = endpoints
        .filter(({ uid }) => !tried.has(uid))
        .sort((a, b) => this.#rank(a) - this.#rank(b))[0];
      if (!endpoint || tried.size === MOST_PODS_TRIED) throw failure ?? new Error('No pod was found.');
      tried.add(endpoint.uid);
      try {
        const isDoubted = purpose === 'first try' && this.#suspects.includes(endpoint.uid);
        const stream = await this.#forward(upgrader, endpoint, attempt, isDoubted ? 'redial' : purpose);
        this.#use(endpoint);
        return stream;
      } catch (error) {
        attempt.signal.throwIfAborted();
        failure = this.#explain(error, endpoint);
        if (!['pod-unreachable', 'no-ready-pod'].includes(failure.problem.code)) throw failure;
        this.#suspect(endpoint);
      }
    }
  }

  /** Lower is better. */
  #rank({ uid }: PodEndpoint): number {
    const suspicion = this.#suspects.indexOf(uid) + 1;
    return suspicion === 0 && uid === this.#current ? -1 : suspicion;
  }

  #suspect({ uid }: PodEndpoint): void {
    this.#suspects = [...this.#suspects.filter((other) => other !== uid), uid];
  }

  #use({ uid, pod, port }: PodEndpoint): void {
    this.#suspects = this.#suspects.filter((other) => other !== uid);
    if (this.#current !== uid)
      this.#context.log(`${formatPodTarget(this.#target)} leads to port ${port} of the pod ${pod}.`);
    this.#current = uid;
  }

  /** Uses the last look-up unless it is from before `since`. */
  #endpoints(api: ApiServer, attempt: Attempt, since: number): Promise<readonly PodEndpoint[]> {
    return this.#lookups.take(attempt, async () => {
      let lookup = this.#lookup;
      const untilNextPoll = lookup ? lookup.at + POLL_MS - performance.now() : 0;
      if (!lookup || lookup.at < since || (lookup.found instanceof JumphostError && untilNextPoll <= 0)) {
        if (untilNextPoll > 0) await pause(untilNextPoll, attempt.signal);
        const found = await findEndpoints(api, this.#target, attempt).catch((error: unknown) => {
          attempt.signal.throwIfAborted();
          return this.#explain(error);
        });
        lookup = { at: performance.now(), found };
        this.#remember(lookup);
      }
      if (lookup.found instanceof JumphostError) throw lookup.found;
      return lookup.found;
    });
  }

  #remember(lookup: PodLookup): void {
    const { found } = lookup;
    const before = this.#lookup?.found;
    if (!(found instanceof JumphostError)) {
      this.#suspects = this.#suspects.filter((uid) => found.some((endpoint) => endpoint.uid === uid));
    } else if (!(before instanceof JumphostError) || before.message !== found.message) {
      this.#context.log(found.problem.cause);
    }
    this.#lookup = lookup;
  }

  async #forward(
    upgrader: Upgrader,
    endpoint: PodEndpoint,
    attempt: Attempt,
    purpose: Purpose,
  ): Promise<PortForward> {
    const mustConfirm = purpose !== 'first try';
    const reused = mustConfirm ? undefined : await this.#reuse(upgrader, endpoint, attempt);
    if (reused) return this.#watch(reused, endpoint);
    const wire = await upgrader.open(endpoint, mustConfirm ? 'WebSocket' : 'SPDY', attempt);
    const stream = new PortForward(wire, this.#spec.keepaliveMs);
    const isProbe = mustConfirm && wire instanceof SpdyWire;
    try {
      attempt.waitFor(() => silenceOf(endpoint));
      await attempt.until(wire instanceof SpdyWire ? wire.accepted : stream.dialled());
      if (isProbe) await attempt.until(probe(wire, stream));
      else if (purpose === 'check' && !stream.errored) await pause(CHECK_SETTLE_MS, attempt.signal);
      if (stream.errored) throw stream.errored;
    } catch (error) {
      stream.destroy();
      throw error;
    }
    if (isProbe && purpose === 'redial') {
      stream.destroy();
      return this.#forward(upgrader, endpoint, attempt, 'first try');
    }
    return this.#watch(stream, endpoint);
  }

  /** Nothing of the client's is sent before the kubelet has answered, so giving up here is safe. */
  async #reuse(
    upgrader: Upgrader,
    endpoint: PodEndpoint,
    attempt: Attempt,
  ): Promise<PortForward | undefined> {
    const wire = upgrader.reuse(endpoint);
    if (!wire) return undefined;
    const stream = new PortForward(wire, this.#spec.keepaliveMs);
    attempt.waitFor(() => silenceOf(endpoint));
    try {
      await withDeadline({ timeoutMs: REUSE_MS, signal: attempt.ended }, (limit) =>
        abortable(wire.accepted, limit),
      );
      if (!stream.destroyed) return stream;
    } catch (error) {
      stream.destroy();
      if (!isTimeout(error)) throw error;
    }
    // The other free sessions have probably gone the same way.
    upgrader.trim(0);
    return undefined;
  }

  #watch(stream: PortForward, endpoint: PodEndpoint): PortForward {
    return stream.on('error', (error) => {
      if (!(error instanceof ForwardingFailed)) return;
      this.#context.log(`The kubelet cut a connection: ${error.message}`);
      if (stream.hasSpoken || error.isOfProgram) return;
      this.#suspect(endpoint);
      this.#noteSetback(this.#explain(error, endpoint).problem);
    });
  }

  #explain(error: unknown, endpoint?: PodEndpoint): JumphostError {
    if (error instanceof JumphostError) return error;
    const ofPod = endpoint && problemOfPod(error, endpoint);
    if (ofPod) return new JumphostError(ofPod);
    if (error instanceof ApiRefusal) return new JumphostError(problemOfRefusal(error, this.#spec));
    throw error;
  }
}

/** Spends a SPDY connection on learning whether its dial works: the kubelet ends it with or without a report. */
function probe(wire: SpdyWire, stream: PortForward): Promise<unknown> {
  if (stream.destroyed) return Promise.resolve();
  wire.sendEnd();
  return new Promise((resolve) => stream.once('data', resolve).once('close', () => resolve(undefined)));
}

const CHECK_THE_NODE =
  "Check the pod's node, and that the API server can reach its kubelet, usually at port 10250.";

function describe({ pod, port }: PodEndpoint): string {
  return `Port ${port} of the pod "${pod}"`;
}

function silenceOf(endpoint: PodEndpoint): Problem {
  return podUnreachable(`${describe(endpoint)} did not answer in time.`, CHECK_THE_NODE);
}

function podUnreachable(cause: string, remedy: string): Problem {
  return { code: 'pod-unreachable', cause, remedy, transient: true };
}

/** Undefined if any other pod would fail too. */
function problemOfPod(error: unknown, endpoint: PodEndpoint): Problem | undefined {
  const said = messageOf(error).replace(/\.?$/, '.');
  if (error instanceof ForwardingFailed && /connection refused/i.test(said)) {
    return podUnreachable(
      `Nothing listens on port ${endpoint.port} in the pod "${endpoint.pod}". The kubelet said: ${said}`,
      "Check the port, and that the program listens on 127.0.0.1 or on all addresses: the pod's own address is not enough.",
    );
  }
  if (error instanceof ApiRefusal && error.status === 404) {
    const cause = `The pod "${endpoint.pod}" is gone: ${said}`;
    return {
      code: 'no-ready-pod',
      cause,
      remedy: 'If another is starting, raise connect_timeout.',
      transient: true,
    };
  }
  if (error instanceof ApiRefusal && (error.status < 500 || !OF_NODE.test(said))) return undefined;
  if (error instanceof ApiRefusal || error instanceof ForwardingFailed) {
    return podUnreachable(`${describe(endpoint)} cannot be reached: ${said}`, CHECK_THE_NODE);
  }
  // Nothing of the client's was sent yet, so it is safe to try again.
  return { code: 'cluster-unreachable', cause: said, remedy: CHECK_THE_NODE, transient: true };
}
