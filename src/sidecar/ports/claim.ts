// Carries out the rules of model/ports for one request.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Ledger } from '../../control/ledger.ts';
import type { LedgerHead } from '../../control/ledger-format.ts';
import type { Opened, OpenRequest } from '../../control/messages.ts';
import { choosePort, rangeOf } from '../../model/ports/choose.ts';
import { judge, type Ruling, type Verdict } from '../../model/ports/judge.ts';
import type { Claim } from '../../model/ports/rule.ts';
import { type HeldLease, isSameRun } from '../../model/ports/table.ts';
import { type ClaimRefusal, describeHolder, noFreePort } from '../../model/ports/wording.ts';
import { JumphostError } from '../../model/problem.ts';
import { sharedClock } from '../../system/clock.ts';
import { isAlive } from '../../system/processes/processes.ts';
import type { Tunnel } from '../tunnel.ts';
import type { Dispatcher } from './dispatch.ts';
import type { LeaseStore } from './lease-store.ts';
import { partiesAt, type Sharing } from './sharing.ts';
import type { Tunnels } from './tunnels.ts';

/** A sidecar whose files were deleted has put them back by then. Until it has, its ports look like another program's. */
const LEDGERS_RESTORED_MS = 1500;
const RETRY_MS = 50;
/** Two sidecars that go for one port at the same moment each need a second look. */
const MOST_TRIES_AT_A_PORT = 3;

export interface Grant extends Opened {
  /** Absent if the block's lease is in another sidecar. */
  readonly tunnel?: Tunnel;
  /** Set if the block had no lease on the port before. */
  readonly newLease?: HeldLease;
  /** Who has the port, should the bastion refuse it. */
  readonly rival?: ClaimRefusal;
}

export interface ClaimHost {
  readonly name: string;
  readonly store: LeaseStore;
  readonly tunnels: Tunnels;
  readonly sharing: Sharing;
  readonly dispatcher: Dispatcher;
  head(): LedgerHead;
}

type ClaimStep = Grant | ClaimRefusal | 'again';

export class Claimant {
  readonly #host: ClaimHost;
  readonly #request: OpenRequest;
  readonly #findsCallers: boolean;
  readonly #failedTries = new Map<number, number>();
  readonly #unavailable = new Set<number>();

  constructor(host: ClaimHost, request: OpenRequest, findsCallers: boolean) {
    this.#host = host;
    this.#request = request;
    this.#findsCallers = findsCallers;
  }

  async claim(signal: AbortSignal): Promise<Grant | ClaimRefusal> {
    for (;;) {
      signal.throwIfAborted();
      const step = await this.#host.sharing.turns.run(() => this.#step());
      if (step !== 'again') return step;
      await sleep(Math.random() * RETRY_MS);
    }
  }

  async #step(): Promise<ClaimStep> {
    const { store, name } = this.#host;
    const { listenAddress, portSeed = this.#request.lease.key, avoid = [], ...terms } = this.#request;
    const peers = await store.peers();
    const wanted: Claim = {
      ...terms,
      listenAddress: { ...listenAddress, port: listenAddress.port ?? 0 },
      sidecar: name,
      isReservation: terms.isReservation === true || this.#host.head().route === null,
      health: 'running',
      id: 0,
      since: sharedClock(),
      findsCallers: this.#findsCallers,
      hasPluginEnded: (pid) => !isAlive(pid),
    };
    if (listenAddress.port !== undefined)
      return this.#follow(wanted, judge(wanted, store.tableAt(wanted.listenAddress, peers)), peers);

    const choice = choosePort(
      wanted,
      portSeed,
      store.tableWith(peers),
      (port) => this.#unavailable.has(port) || avoid.includes(port),
    );
    if (!choice) throw new JumphostError(noFreePort(rangeOf(wanted)));
    const { port, verdict, missed } = choice;
    const step = await this.#follow({ ...wanted, listenAddress: { ...listenAddress, port } }, verdict, peers);
    if (step === 'again') return step;
    if ('rule' in step) {
      this.#unavailable.add(port);
      return this.#step();
    }
    if (!missed) return step;
    const recorded = avoid.includes(missed.port) ? 'a tunnel in the state' : undefined;
    const heldBy = missed.heldBy ? this.#describe(missed.heldBy, wanted, peers) : recorded;
    return { ...step, missed: { port: missed.port, heldBy } };
  }

  async #follow(
    claim: Claim,
    { rulings, own, grant }: Verdict,
    peers: readonly Ledger[],
  ): Promise<ClaimStep> {
    const { store, tunnels, sharing, dispatcher } = this.#host;
    const { listenAddress } = claim;
    if (!grant) {
      const [{ rule, outcome, other }] = rulings as [Ruling];
      if (outcome === 'keep')
        return {
          port: listenAddress.port,
          tunnel: other.sidecar === claim.sidecar ? tunnels.find(other) : undefined,
        };
      if (outcome === 'refuse' && own?.sidecar === claim.sidecar) store.mark([own], 'claim-refused');
      return { rule, mayWait: outcome === 'wait', heldBy: this.#describe(other, claim, peers) };
    }

    if (listenAddress.onBastion === undefined && partiesAt(peers, listenAddress).length > 0)
      await dispatcher.listenForHandoffs();
    // The lease is published before the port is bound, so that whoever finds the port taken also finds out why.
    const tunnel = tunnels.findOrOpen(claim);
    const held = store.add(grant.lease);
    let isSecured = false;
    try {
      isSecured = await sharing.ensureListener(listenAddress, peers, grant.ends);
    } finally {
      if (!isSecured) await sharing.release([held]);
    }
    if (!isSecured) return this.#afterFailure(claim);
    const other = rulings.find(({ rule }) => rule === 'bastion-decides')?.other;
    const rival =
      other &&
      ({
        rule: 'bastion-decides',
        mayWait: !isSameRun(claim, other),
        heldBy: this.#describe(other, claim, peers),
      } as const);
    return { port: listenAddress.port, tunnel, newLease: own ? undefined : held, rival };
  }

  async #afterFailure({ lease, listenAddress }: Claim): Promise<ClaimStep> {
    const peers = await this.#host.store.peers();
    const parties = partiesAt(peers, listenAddress).filter(({ health }) => health !== 'gone');
    if (parties.length === 0) {
      const mayBeRestored = lease.portSource === 'chosen' && performance.now() < LEDGERS_RESTORED_MS;
      return mayBeRestored ? 'again' : { rule: 'other-program', mayWait: true };
    }
    const tries = (this.#failedTries.get(listenAddress.port) ?? 0) + 1;
    this.#failedTries.set(listenAddress.port, tries);
    const stopped = parties.find(({ health }) => health === 'stopped');
    if (tries < MOST_TRIES_AT_A_PORT && !stopped) return 'again';
    const heldBy = stopped && `the sidecar with PID ${stopped.head.process.pid}, which is stopped`;
    return { rule: 'other-program', mayWait: true, heldBy };
  }

  #describe(holder: HeldLease, claim: Claim, peers: readonly Ledger[]): string {
    const peer = peers.find(({ files }) => files.name === holder.sidecar);
    return describeHolder(holder, claim, (peer?.head ?? this.#host.head()).route);
  }
}
