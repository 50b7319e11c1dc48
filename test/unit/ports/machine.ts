// A machine's table of ports, without the I/O. Every decision is made by the code in src/model/ports.
import { isSameOwner } from '../../../src/model/lease.ts';
import { choosePort } from '../../../src/model/ports/choose.ts';
import { judge } from '../../../src/model/ports/judge.ts';
import { nextState } from '../../../src/model/ports/lease-state.ts';
import { routingFor } from '../../../src/model/ports/routing.ts';
import { isSuperseded, leasesAt } from '../../../src/model/ports/table.ts';

/** A route. Equal names share a sidecar. `site` is where it really ends, which the rules never see. */
export interface Way {
  name: string;
  site: string;
  hostname: string;
  /** Its settings less their secrets. */
  digest: string;
}

export const listenAddressOf = (port: number, onBastion?: string) => ({ host: '127.0.0.1', port, onBastion });
export const specOf = (host: string, kind = 'forward') => ({ kind, target: { host, port: 80 } });

export class Machine {
  findsCallers = true;
  leases = [];
  readonly #sidecars = new Map();
  readonly #localRules;
  #clock = 0;

  /** `localRules` stand in for the real ones, to show what goes wrong with those. */
  constructor(localRules?) {
    this.#localRules = localRules;
  }

  now(): number {
    return ++this.#clock;
  }

  /** `{ port }`, or `{ rule }` if the claim is refused. A null `way` is the sidecar with no route. */
  open({ way, target, isReverse, port, avoid = [], ...terms }, hasPluginEnded) {
    const id = this.now();
    const wanted = {
      ...terms,
      id,
      since: id,
      spec: specOf(target, isReverse ? 'reverse' : 'forward'),
      listenAddress: listenAddressOf(port ?? 0, isReverse ? way.hostname : undefined),
      sidecar: this.#sidecarOf(way),
      health: 'running',
      findsCallers: this.findsCallers,
      hasPluginEnded,
    };
    const refusedByBastion = [];
    for (;;) {
      const isUnavailable = (one) => avoid.includes(one) || refusedByBastion.includes(one);
      const choice =
        port === undefined
          ? choosePort(wanted, terms.lease.key, this.leases, isUnavailable)
          : { port, verdict: judge(wanted, this.leases, isReverse ? undefined : this.#localRules) };
      const outcome = this.#follow(wanted, way, choice);
      if (port !== undefined || outcome.port !== undefined) return outcome;
      refusedByBastion.push(choice.port);
    }
  }

  /** The lease through which the client's connection to a local port goes, if any. */
  carrierFor(client, port: number) {
    const seen = this.findsCallers ? client : { isThisUserOrRoot: false, runs: [] };
    const routing = routingFor(seen, leasesAt(this.leases, listenAddressOf(port)));
    return routing.way === 'tunnel' ? routing.carrier : undefined;
  }

  /** The leases that a port on a site's bastion leads to. */
  listenersAt(site: string, port: number) {
    return this.leases.filter(
      ({ listenAddress, way, health }) =>
        listenAddress.onBastion && listenAddress.port === port && way.site === site && health === 'running',
    );
  }

  mark(owner, blockId, event): void {
    const isIt = ({ lease, health }) =>
      lease.blockId === blockId && isSameOwner(lease.owner, owner) && health === 'running';
    this.#advance(isIt, event);
  }

  /** Without `blockId`, the run has ended. */
  release(owner, blockId?): void {
    this.leases = this.leases.filter(
      ({ lease }) => !isSameOwner(lease.owner, owner) || (blockId !== undefined && lease.blockId !== blockId),
    );
  }

  /** With its keeper. A sidecar that is killed alone comes back with its leases as they were. */
  kill(way: Way): void {
    const name = this.#sidecarOf(way);
    this.leases = this.leases.map((held) => (held.sidecar === name ? { ...held, health: 'gone' } : held));
    this.#sidecars.delete(way.name);
  }

  /** As a run's next call does. */
  reopenLost(owner, hasPluginEnded): void {
    for (const lost of this.leases.filter(
      ({ lease, health }) => health === 'gone' && isSameOwner(lease.owner, owner),
    )) {
      if (isSuperseded(lost, this.leases)) continue;
      const { lease, way, spec, listenAddress, isReservation } = lost;
      const request = {
        lease,
        isReservation,
        way,
        target: spec.target.host,
        isReverse: Boolean(listenAddress.onBastion),
        port: listenAddress.port,
        reopens: lost.sidecar,
      };
      if (this.open(request, hasPluginEnded).port) this.leases = this.leases.filter((held) => held !== lost);
    }
  }

  #follow(wanted, way, { port, verdict: { rulings, own, grant } }) {
    if (!grant) {
      const [{ rule, outcome }] = rulings;
      if (outcome === 'refuse' && own?.sidecar === wanted.sidecar)
        this.#advance((held) => held === own, 'claim-refused');
      return outcome === 'keep' ? { port } : { rule };
    }
    this.leases = this.leases.filter((held) => held.health === 'gone' || !grant.ends.includes(held));
    const { id, sidecar, isReservation, health, listenAddress, spec } = wanted;
    const isAnother = (held) => held.sidecar !== sidecar || held.spec.target.host !== spec.target.host;
    if (listenAddress.onBastion && this.listenersAt(way.site, port).some(isAnother))
      return { rule: 'bastion-decides' };
    this.leases.push({ ...grant.lease, id, sidecar, isReservation, health, way });
    return { port };
  }

  #advance(isIt, event): void {
    this.leases = this.leases.map((held) =>
      isIt(held) ? { ...held, lease: { ...held.lease, state: nextState(held.lease.state, event) } } : held,
    );
  }

  #sidecarOf(way: Way | null): string {
    if (!this.#sidecars.has(way?.name)) this.#sidecars.set(way?.name, `sidecar ${this.now()}`);
    return this.#sidecars.get(way?.name);
  }
}
