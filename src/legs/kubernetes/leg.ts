import { Attempt } from '../../dial/attempt.ts';
import type { Leg, LegContext } from '../../dial/leg.ts';
import type { Link, Stream } from '../../dial/link.ts';
import { formatTarget, type Target } from '../../model/address.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { withDeadline } from '../../net/deadline.ts';
import { ApiServer } from './api.ts';
import { ClusterCredentials } from './credentials.ts';
import { Forwarder, type Purpose } from './forwarder.ts';
import type { PortForward } from './port-forward.ts';
import { Redialling } from './redialling.ts';
import { problemOfRefusal, ApiRefusal } from './refusals.ts';
import { RetryAfter } from './retry-after.ts';
import type { KubernetesSpec } from './spec.ts';
import { Upgrader } from './upgrader.ts';

/** Reaches pods by the API server's port-forward. */
export class KubernetesLeg implements Leg {
  readonly #spec: KubernetesSpec;
  readonly #context: LegContext;
  readonly #credentials: ClusterCredentials;
  readonly #retryAfter = new RetryAfter();
  readonly #forwarders = new Map<string, Forwarder>();

  constructor(spec: KubernetesSpec, context: LegContext) {
    this.#spec = spec;
    this.#context = context;
    this.#credentials = new ClusterCredentials(spec, context);
  }

  async establish(below: Link, attempt: Attempt): Promise<Link> {
    const api = new ApiServer(this.#spec, this.#credentials, this.#retryAfter, below);
    try {
      await api.get('/api', 'APIVersions', attempt);
    } catch (error) {
      if (!(error instanceof ApiRefusal)) throw error;
      // A user who may not even list the API's versions has still logged in.
      if (error.isOfLogin || !error.message.includes('cannot get path')) {
        throw new JumphostError({ stage: 'login', ...problemOfRefusal(error, this.#spec) });
      }
    }
    attempt.passed('login');
    return this.#linkOver(api);
  }

  forgetFailures(): void {
    this.#credentials.forgetFailure();
    for (const forwarder of this.#forwarders.values()) forwarder.forgetFailure();
  }

  #linkOver(api: ApiServer): Link {
    const { hop } = this.#context;
    const [attempts, streams] = [new Set<Attempt>(), new Set<Stream>()];
    const upgrader = new Upgrader(api, (line) => this.#context.log(line));
    let closed: JumphostError | undefined;
    const reword = (problem: Problem): Problem => {
      const isOfTarget = problem.bastionSetting === undefined && problem.code !== 'connection-lost';
      return {
        stage: 'forward',
        ...problem,
        hop: problem.hop ?? hop,
        ...(isOfTarget && { tunnelSetting: 'target' }),
      };
    };
    const connect = (target: Target, attempt: Attempt, purpose: Purpose): Promise<PortForward> =>
      attempt.part({ reword }, async (part) => {
        if (closed) throw closed;
        attempts.add(part);
        const stream = await this.#forwarderOf(target)
          .connect(upgrader, part, purpose)
          .finally(() => attempts.delete(part));
        streams.add(stream.once('close', () => streams.delete(stream)));
        return stream;
      });
    const redial = (
      target: Target,
      limitMs: number,
      endsAt: number,
      signal: AbortSignal,
    ): Promise<PortForward> =>
      withDeadline({ timeoutMs: Math.max(1, endsAt - performance.now()), signal }, (limit) =>
        Attempt.run(limit, { limitMs }, (attempt) => connect(target, attempt, 'redial')),
      );

    return {
      name: this.#spec.name,
      connect: async (target, attempt) => {
        const { limitMs } = attempt;
        const stream = await connect(target, attempt, 'first try');
        let endsAt: number | undefined;
        return new Redialling(stream, (signal) =>
          redial(target, limitMs, (endsAt ??= performance.now() + limitMs), signal),
        );
      },
      check: async (target, attempt) => void (await connect(target, attempt, 'check')).destroy(),
      close: () => {
        const cause = 'The way to the API server was closed.';
        closed ??= new JumphostError({
          code: 'connection-lost',
          cause,
          remedy: 'Run it again.',
          transient: true,
        });
        for (const attempt of attempts) attempt.cancel(closed);
        for (const stream of streams) stream.destroy(closed);
        upgrader.close();
        return Promise.resolve();
      },
    };
  }

  #forwarderOf(target: Target): Forwarder {
    const key = formatTarget(target);
    if (!('namespace' in target)) throw new Error(`Kubernetes cannot forward to ${key}.`);
    const forwarder = this.#forwarders.get(key) ?? new Forwarder(target, this.#spec, this.#context);
    this.#forwarders.set(key, forwarder);
    return forwarder;
  }
}
