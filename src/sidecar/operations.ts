import type { Envelope, Operation, Reply, RequestOf, ResultOf } from '../control/messages.ts';
import type { Owner } from '../model/lease.ts';
import { problemOf } from '../model/problem.ts';
import { describeRoute, type Route } from '../model/route.ts';
import { VERSION } from '../model/version.ts';
import { Sidecar, type SidecarContext } from './sidecar.ts';
import type { WaitingClient } from './waiting-clients.ts';

/** An operation whose result is null returns nothing. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type
type Returned<Name extends Operation> = [ResultOf<Name>] extends [null] ? void : ResultOf<Name>;

type Handlers = {
  readonly [Name in Operation]: (
    request: RequestOf<Name>,
    signal: AbortSignal,
  ) => Promise<Returned<Name>> | Returned<Name>;
};

function handlersOf(sidecar: Sidecar, leave: (reason: string) => void): Handlers {
  const { leases, reporter } = sidecar;
  return {
    attach: ({ owner, route, version }) => version === VERSION && sidecar.welcome(owner, route),
    open: (request, signal) => leases.open(request, signal),
    share: (request) => leases.share(request),
    close: (request) => leases.close(request),
    idle: (request) => leases.idle(request),
    mark: (request) => leases.mark(request),
    announce: ({ owner, problem, tunnel }) => reporter.announce(owner, problem, tunnel),
    queueWarning: ({ owner, problem }) => reporter.queue(problem, [sidecar.admit(owner).owner]),
    warnings: () => undefined,
    ledger: () => ({ entries: [...sidecar.store.snapshot()] }),
    trial: (request, signal) => sidecar.trial(request, signal),
    login: (request, signal) => sidecar.logIn(request, signal),
    attend: (_, signal) => new Promise((resolve) => signal.addEventListener('abort', () => resolve())),
    once({ owner, topic, pluginPid }) {
      const { firstComers } = sidecar.admit(owner);
      if (!firstComers.has(topic)) firstComers.set(topic, pluginPid);
      return firstComers.get(topic) === pluginPid;
    },
    countAliases({ owner, providerBlock, pluginPid }) {
      const { aliases } = sidecar.admit(owner);
      const plugins = (aliases.get(providerBlock) ?? new Set<number>()).add(pluginPid);
      aliases.set(providerBlock, plugins);
      return plugins.size;
    },
    status: () => sidecar.status(),
    stop: () => leave('it was asked to'),
  };
}

/** Whose warnings go with the reply. An open that only listens serves calls whose warnings may be dropped. */
function ownerOf({ operation, request }: Envelope): Owner | undefined {
  if (operation === 'open') {
    const { lease, readiness } = request as RequestOf<'open'>;
    return readiness && lease.owner;
  }
  return ['close', 'idle', 'mark', 'warnings', 'login'].includes(operation)
    ? (request as { owner: Owner }).owner
    : undefined;
}

/** Answers the control socket's requests. There is no sidecar until the first `attach` brings a route. */
export class OperationServer {
  #adopted: { readonly sidecar: Sidecar; readonly handlers: Handlers } | undefined;
  readonly #surroundings: SidecarContext;
  readonly #leave: (reason: string) => void;

  constructor(context: SidecarContext, leave: (reason: string) => void) {
    this.#surroundings = context;
    this.#leave = leave;
  }

  get sidecar(): Sidecar | undefined {
    return this.#adopted?.sidecar;
  }

  async answer(envelope: Envelope, signal: AbortSignal, client?: WaitingClient): Promise<Reply | undefined> {
    let takeWarnings = (): Reply['warnings'] => [];
    try {
      if (envelope.operation === 'attach' && !this.#adopted) {
        const { route, owner } = envelope.request as RequestOf<'attach'>;
        this.adopt(route).admit(owner);
      }
      if (!this.#adopted || !Object.hasOwn(this.#adopted.handlers, envelope.operation)) return undefined;
      const { sidecar, handlers } = this.#adopted;
      if (client) sidecar.clients.add(client);

      const owner = ownerOf(envelope);
      // A close may dismiss the run, and an open may admit it.
      const run = owner && sidecar.runs.find(owner);
      takeWarnings = () => {
        const warnings = (run ?? (owner && sidecar.runs.find(owner)))?.warnings.take() ?? [];
        if (warnings.length > 0) sidecar.store.publish();
        return warnings;
      };
      const result = await handlers[envelope.operation](envelope.request as never, signal);
      return { result: result ?? null, warnings: takeWarnings() };
    } catch (error) {
      const problem = problemOf(error);
      if (problem.code !== 'cancelled') this.sidecar?.reporter.record(problem);
      return { problem, warnings: takeWarnings() };
    }
  }

  adopt(route: Route | null): Sidecar {
    this.#surroundings.log(
      `Version ${VERSION} ${route ? `serves ${describeRoute(route)}` : 'reserves ports'}`,
    );
    const sidecar = new Sidecar(route, this.#surroundings, () => this.#leave('no run needs it'));
    this.#adopted = { sidecar, handlers: handlersOf(sidecar, this.#leave) };
    return sidecar;
  }
}
