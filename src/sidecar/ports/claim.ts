// Carries out the rules of model/ports for one request.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ledger } from '../../control/ledger.ts';
import type { LedgerEntry, Opened, OpenRequest } from '../../control/messages.ts';
import { isAlive } from '../../control/processes/processes.ts';
import { isSameOwner } from '../../model/lease.ts';
import { choosePort, rangeOf } from '../../model/ports/choose.ts';
import { type Claim, isGranted, judge, type Verdict } from '../../model/ports/rules.ts';
import { isSameBlock, isSameRun, type Row } from '../../model/ports/table.ts';
import { describeHolder, type Refusal } from '../../model/ports/wording.ts';
import { JumphostError } from '../../model/problem.ts';
import type { ListenAddress } from '../../model/tunnel.ts';
import type { Tunnel } from '../tunnel.ts';
import { now } from './holdings.ts';
import { partiesAt, type Ports } from './ports.ts';

/** A sidecar whose files were deleted has put them back by then. Until it has, its ports look like a stranger's. */
const LEDGERS_RESTORED_MS = 1500;
const RETRY_MS = 50;
/** Two sidecars that go for one port at the same moment each need a second look. */
const MOST_TRIES_AT_A_PORT = 3;

export interface Grant extends Opened {
  /** Absent if the block's lease is in another sidecar. */
  readonly tunnel?: Tunnel;
  /** Set if the block had no lease on the port before. */
  readonly newLease?: LedgerEntry;
}

type Step =
  Grant | Refusal | { readonly logins: readonly string[]; readonly peers: readonly Ledger[] } | 'again';

/** Has these sidecars log in, and resolves whether or not they could. */
export type Prove = (sidecars: readonly string[], peers: readonly Ledger[]) => Promise<void>;

/**
 * A new resource is planned twice, with no memory of the first time, so it leaves two planned leases and perhaps a
 * reservation. Any others belong to equal resources that are yet to be created.
 */
function plannedLeasesOf(blockId: string | undefined, claim: Claim, { rulings }: Verdict): Row[] {
  if (blockId === undefined) return [];
  const planned = rulings
    .map(({ other }) => other)
    .filter((row) => row.lease.form === 'planned' && isSameRun(row, claim));
  const [first] = planned
    .filter(({ lease }) => lease.blockId !== blockId)
    .sort((one, other) => one.since - other.since);
  return planned.filter((row) => row === first || row.lease.blockId === blockId);
}

export class Claimant {
  readonly #ports: Ports;
  readonly #request: OpenRequest;
  readonly #loginsTried: string[] = [];
  readonly #failedTries = new Map<number, number>();
  readonly #unavailable = new Set<number>();

  constructor(ports: Ports, request: OpenRequest) {
    this.#ports = ports;
    this.#request = request;
  }

  get hasTriedLogin(): boolean {
    return this.#loginsTried.includes(this.#ports.holdings.self.files.name);
  }

  async claim(prove: Prove, signal: AbortSignal): Promise<Grant | Refusal> {
    for (;;) {
      signal.throwIfAborted();
      const step = await this.#ports.inTurn(() => this.#step());
      if (step === 'again') await sleep(Math.random() * RETRY_MS);
      else if ('logins' in step) {
        this.#loginsTried.push(...step.logins);
        await prove(step.logins, step.peers);
      } else return step;
    }
  }

  async #step(): Promise<Step> {
    const { holdings } = this.#ports;
    const { lease, spec, place, planFollows, portKey = lease.key, avoid = [] } = this.#request;
    const peers = await holdings.peers();
    const table = holdings.tableWith(peers);
    const wanted: Claim = {
      lease,
      spec,
      place: { ...place, port: place.port ?? 0 },
      destination: holdings.self.destination(),
      sidecar: holdings.self.files.name,
      health: 'running',
      id: 0,
      since: now(),
      isLastWord: planFollows !== true,
      isPlanned: this.#request.isPlanned === true,
      loginsTried: this.#loginsTried,
      hasPluginEnded: (pid) => !isAlive(pid),
    };
    if (place.port !== undefined) return this.#follow(wanted, judge(wanted, table), peers);

    const choice = choosePort(
      wanted,
      portKey,
      table,
      (port) => this.#unavailable.has(port) || avoid.includes(port),
    );
    if (!choice) throw noFreePort(wanted);
    const { port, verdict, missed } = choice;
    const step = await this.#follow({ ...wanted, place: { ...place, port } }, verdict, peers);
    if (step === 'again' || 'logins' in step) return step;
    if ('rule' in step) {
      this.#unavailable.add(port);
      return this.#step();
    }
    if (!missed) return step;
    const recorded = avoid.includes(missed.port) ? 'a tunnel in the state' : undefined;
    const heldBy = missed.heldBy ? this.#describe(missed.heldBy, wanted, peers) : recorded;
    return { ...step, missed: { port: missed.port, heldBy } };
  }

  async #follow(claim: Claim, verdict: Verdict, peers: readonly Ledger[]): Promise<Step> {
    const { decisive, logins } = verdict;
    if (!decisive || isGranted(verdict)) return this.#take(claim, verdict, peers);
    const { rule, outcome, other } = decisive;
    if (outcome === 'prove') return { logins, peers };
    if (outcome === 'keep') {
      const tunnel = [...this.#ports.holdings.tunnels].find(({ entries }) =>
        entries.some(({ id }) => id === other.id),
      );
      return { port: claim.place.port, tunnel: other.sidecar === claim.sidecar ? tunnel : undefined };
    }
    if (outcome === 'refuse') {
      // The block's plan has failed, so connections need not wait for it to settle a dispute.
      const { holdings } = this.#ports;
      const held = holdings.tunnels.at(claim.place).flatMap(({ entries }) => entries);
      const isOwn = ({ lease }: LedgerEntry): boolean =>
        lease.origin === 'state' &&
        lease.blockId === claim.lease.blockId &&
        isSameOwner(lease.owner, claim.lease.owner);
      holdings.amend(held.filter(isOwn), () => ({ origin: 'settled' }));
    }
    return { rule, mayWait: outcome === 'wait', heldBy: this.#describe(other, claim, peers) };
  }

  /** The lease is published before the port is bound, so that whoever finds the port taken also finds out why. */
  async #take(claim: Claim, verdict: Verdict, peers: readonly Ledger[]): Promise<Step> {
    const ports = this.#ports;
    const { lease, spec, place } = claim;
    const parties = partiesAt(peers, place);
    if (parties.length > 0 && place.bastion === undefined) await ports.dispatcher.openDoor();
    const replaced = [
      ...verdict.rulings.filter(({ outcome }) => outcome === 'replace').map(({ other }) => other),
      ...plannedLeasesOf(this.#request.replacesPlannedLease, claim, verdict),
    ];
    const endsIn = (sidecar: string): number[] =>
      replaced.filter((row) => row.sidecar === sidecar).map(({ id }) => id);

    const { tunnel, entry } = ports.holdings.add(lease, spec, place);
    let isSecured = false;
    try {
      isSecured = await ports.secure(place, peers, endsIn);
    } finally {
      if (!isSecured) await ports.release((other) => other === entry);
    }
    if (!isSecured) return this.#afterFailure(claim, place);
    const hadLease = replaced.some((row) => isSameBlock(row, claim));
    return { port: place.port, tunnel, newLease: hadLease ? undefined : entry };
  }

  async #afterFailure(claim: Claim, place: ListenAddress): Promise<Step> {
    const peers = await this.#ports.holdings.peers();
    const parties = partiesAt(peers, place).filter(({ health }) => health !== 'gone');
    if (parties.length === 0) {
      const mayBeRestored = claim.lease.portWasChosen && performance.now() < LEDGERS_RESTORED_MS;
      return mayBeRestored ? 'again' : { rule: 'stranger', mayWait: true };
    }
    const tries = (this.#failedTries.get(place.port) ?? 0) + 1;
    this.#failedTries.set(place.port, tries);
    const stopped = parties.find(({ health }) => health === 'stopped');
    if (tries < MOST_TRIES_AT_A_PORT && !stopped) return 'again';
    const heldBy = stopped && `the sidecar with PID ${stopped.head.process.pid}, which is stopped`;
    return { rule: 'stranger', mayWait: true, heldBy };
  }

  #describe(holder: Row, claim: Claim, peers: readonly Ledger[]): string {
    const peer = peers.find(({ files }) => files.name === holder.sidecar);
    return describeHolder(holder, claim, (peer?.head ?? this.#ports.holdings.self).route);
  }
}

function noFreePort(claim: Claim): JumphostError {
  const { first, count } = rangeOf(claim);
  return new JumphostError({
    code: 'cannot-listen',
    stage: 'listen',
    cause: `Every port from ${first} to ${first + count - 1} is in use.`,
    remedy: 'Set `local_port` to a free port.',
  });
}
