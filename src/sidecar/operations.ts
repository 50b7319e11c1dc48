import type { Envelope, Operation, Reply, RequestOf, ResultOf } from '../control/messages.ts';
import type { Owner } from '../model/lease.ts';
import { problemOf } from '../model/problem.ts';
import { describeRoute } from '../model/route.ts';
import { VERSION } from '../model/version.ts';
import { Sidecar, type Surroundings } from './sidecar.ts';

type Handlers = {
  readonly [Name in Operation]: (
    request: RequestOf<Name>,
    signal: AbortSignal,
  ) => Promise<ResultOf<Name>> | ResultOf<Name>;
};

function handlersOf(sidecar: Sidecar, logFile: string, leave: (reason: string) => void): Handlers {
  return {
    attach({ owner, route, version }) {
      const serves = version === VERSION && JSON.stringify(route) === JSON.stringify(sidecar.route);
      return serves && sidecar.welcome(owner);
    },
    open: (request, signal) => sidecar.open(request, signal),
    share: (request) => sidecar.share(request),
    prove: (_, signal) => sidecar.prove(signal).then(() => null),
    failed({ place, problem }) {
      sidecar.reporter.warnAt(place, problem);
      return null;
    },
    ledger: () => ({ entries: [...sidecar.ports.holdings.snapshot()] }),
    trial: (request, signal) => sidecar.trial(request, signal),
    remind({ owner, problem }) {
      sidecar.admit(owner);
      sidecar.reporter.warn(problem, [owner]);
      return null;
    },
    meet({ owner, topic, pluginPid }) {
      const { meetings } = sidecar.admit(owner);
      const plugins = (meetings.get(topic) ?? new Set<number>()).add(pluginPid);
      meetings.set(topic, plugins);
      return plugins.size;
    },
    release: (request) => sidecar.release(request),
    warnings: () => null,
    status: () => ({ ...sidecar.status(), logFile }),
    stop() {
      leave('it was asked to');
      return null;
    },
  };
}

/** Whose warnings go with the reply. An open that only listens serves calls whose warnings may be dropped. */
function ownerOf({ operation, request }: Envelope): Owner | undefined {
  if (operation === 'open') {
    const { lease, readiness } = request as RequestOf<'open'>;
    return readiness && lease.owner;
  }
  return operation === 'release' || operation === 'warnings'
    ? (request as { owner: Owner }).owner
    : undefined;
}

/** Answers the control socket's requests. There is no sidecar until the first `attach` brings a route. */
export class Operations {
  #adopted: { readonly sidecar: Sidecar; readonly handlers: Handlers } | undefined;
  readonly #surroundings: Surroundings;
  readonly #leave: (reason: string) => void;

  constructor(surroundings: Surroundings, leave: (reason: string) => void) {
    this.#surroundings = surroundings;
    this.#leave = leave;
  }

  get sidecar(): Sidecar | undefined {
    return this.#adopted?.sidecar;
  }

  async answer(envelope: Envelope, signal: AbortSignal): Promise<Reply | undefined> {
    let takeWarnings = (): Reply['warnings'] => [];
    try {
      if (envelope.operation === 'attach') this.#adopt(envelope.request as RequestOf<'attach'>);
      if (!this.#adopted || !Object.hasOwn(this.#adopted.handlers, envelope.operation)) return undefined;
      const { sidecar, handlers } = this.#adopted;

      const owner = ownerOf(envelope);
      // A release may dismiss the run, and an open may admit it.
      const run = owner && sidecar.runs.find(owner);
      takeWarnings = () => {
        const warnings = (run ?? (owner && sidecar.runs.find(owner)))?.warnings.take() ?? [];
        if (warnings.length > 0) sidecar.ports.holdings.publish();
        return warnings;
      };
      const result = await handlers[envelope.operation](envelope.request as never, signal);
      return { result, warnings: takeWarnings() };
    } catch (error) {
      const problem = problemOf(error);
      if (problem.code !== 'cancelled') this.sidecar?.reporter.record(problem);
      return { problem, warnings: takeWarnings() };
    }
  }

  #adopt({ route, owner }: RequestOf<'attach'>): void {
    if (this.#adopted) return;
    const { log, files } = this.#surroundings;
    log(`Version ${VERSION} ${route ? `serves ${describeRoute(route)}` : 'reserves ports'}`);
    const sidecar = new Sidecar(route, this.#surroundings, () => this.#leave('no run needs it'));
    sidecar.admit(owner);
    this.#adopted = { sidecar, handlers: handlersOf(sidecar, files.logFile, this.#leave) };
  }
}
