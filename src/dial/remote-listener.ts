import { type Address, formatAddress } from '../model/address.ts';
import { JumphostError, type Problem, problemOf } from '../model/problem.ts';
import type { RouteObserver } from '../model/route.ts';
import { isLoopback } from '../model/tunnel.ts';
import { Backoff } from '../net/backoff.ts';
import { abortable, withDeadline } from '../net/deadline.ts';
import { Attempt } from './attempt.ts';
import type { LinkKeeper } from './link-keeper.ts';
import type { Binding, PathLink, Stream } from './link.ts';

/** Where only 127.0.0.1 is configured, as on BSD, the probe gets no answer. */
const PROBE_MS = 3000;

/** With `GatewayPorts yes`, sshd listens on every address, and does not say so. Another loopback address shows it. */
async function listensEverywhere(
  link: PathLink,
  { host, port }: Address,
  signal: AbortSignal,
): Promise<boolean> {
  const other = { host: host === '127.0.0.2' ? '127.0.0.3' : '127.0.0.2', port };
  const probe = await withDeadline({ timeoutMs: PROBE_MS, signal }, (limit) =>
    Attempt.run(limit, { limitMs: PROBE_MS }, (attempt) => link.connect(other, attempt)),
  ).catch(() => undefined);
  probe?.on('error', () => undefined).destroy();
  return probe !== undefined;
}

function exposed(link: PathLink, { port }: Address): Problem {
  return {
    code: 'exposed-port',
    stage: 'listen',
    tunnelSetting: 'remote_port',
    cause:
      `${link.name} opens port ${port} on all of its addresses, and not only on its loopback, as sshd does with ` +
      '`GatewayPorts yes`. Other machines could reach the service here, so the port was closed again.',
    remedy:
      'Set `GatewayPorts clientspecified` on the bastion. If other machines may connect, set `remote_host = "0.0.0.0"`.',
  };
}

/** A port on which the bastion listens for us, on whichever link there is. */
export class RemoteListener {
  readonly #address: Address;
  readonly #accept: (stream: Stream) => void;
  readonly #keeper: LinkKeeper;
  readonly #observer: RouteObserver;
  #bound: { readonly link: PathLink; readonly binding: Binding } | undefined;
  #keeping = new AbortController();

  constructor(
    address: Address,
    accept: (stream: Stream) => void,
    keeper: LinkKeeper,
    observer: RouteObserver,
  ) {
    this.#address = address;
    this.#accept = accept;
    this.#keeper = keeper;
    this.#observer = observer;
  }

  async bind(link: PathLink, signal: AbortSignal): Promise<void> {
    if (!link.listen) throw new Error(`${link.name} cannot listen.`);
    // No connection is served before the port is known to be the bastion's own.
    const early: Stream[] = [];
    let accept = (stream: Stream): void => void early.push(stream.on('error', () => undefined));
    const binding = await link.listen(this.#address, (stream) => accept(stream), signal);
    if (isLoopback(this.#address.host) && (await listensEverywhere(link, this.#address, signal))) {
      await binding.close();
      for (const stream of early) stream.destroy();
      throw new JumphostError(exposed(link, this.#address));
    }
    accept = this.#accept;
    for (const stream of early) accept(stream);
    this.#bound = { link, binding };
  }

  /** Nothing on this side would ask for a redial, so the listener does. */
  keepBound(): void {
    this.#keep(async (signal) => this.#bound && abortable(this.#bound.link.lost, signal));
  }

  /** The login is being ended on purpose: listen again only once something else has dialled. */
  stopDialling(): void {
    this.#bound = undefined;
    this.#keep((signal) => this.#keeper.nextLink(signal));
  }

  async close(): Promise<void> {
    this.#keeping.abort();
    await this.#bound?.binding.close();
    this.#bound = undefined;
  }

  #keep(until: (signal: AbortSignal) => Promise<unknown>): void {
    this.#keeping.abort();
    this.#keeping = new AbortController();
    const { signal } = this.#keeping;
    until(signal)
      .then(() => this.#rebind(signal))
      .catch(() => undefined); // Only an abort rejects.
  }

  /** Tries for as long as it takes: sshd holds the port until it notices that the old connection is dead. */
  async #rebind(signal: AbortSignal): Promise<void> {
    const backoff = new Backoff();
    let warned: Problem['code'] | undefined;
    this.#bound = undefined;
    for (;;) {
      await backoff.pause(signal);
      try {
        await this.bind(await this.#keeper.link(signal), signal);
        break;
      } catch (error) {
        signal.throwIfAborted();
        const problem = problemOf(error);
        if (problem.code !== warned) this.#observer.warn(problem);
        warned = problem.code;
      }
    }
    signal.throwIfAborted();
    this.#observer.log(`The bastion listens on ${formatAddress(this.#address)} again.`);
    this.keepBound();
  }
}
