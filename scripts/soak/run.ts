import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { abort, type Rates } from '../../test/support/fault-proxy.ts';
import { openDescriptors, residentMiB } from '../../test/support/held-tunnels.ts';
import { startTcpTarget } from '../../test/support/targets.ts';
import { answerTransfer, depositBytes, type Outcome, transfer } from '../../test/support/traffic.ts';
import { waitFor } from '../../test/support/wait.ts';
import { endRuns } from './endings.ts';
import { Random } from './random.ts';
import { type Fault, SLOW_LINKS, type SoakRig, type StartSoakRig } from './rig.ts';

/** The traffic ends once it has reached its seconds, connections and faults. */
export interface Plan {
  readonly seed: number;
  readonly seconds: number;
  readonly connections: number;
  readonly faults: number;
  /** How many runs then end with data on its way. */
  readonly endings: number;
}

/** `abandoned`: the client reset it on purpose. `unprovoked`: reset though no fault was near. */
export type Ending = Outcome | 'abandoned' | 'unprovoked' | 'hung';

export interface Findings {
  seconds: number;
  bytes: number;
  readonly endings: Record<Ending, number>;
  readonly faults: Record<string, number>;
  /** The sidecar's resident MiB after each fault. */
  readonly memory: number[];
  /** The longest that a small request took beside uploads over a slow link. */
  longestWaitMs: number;
  /** What became of the bytes that were on their way when a run ended. */
  lastBytes: readonly Outcome[];
  readonly descriptors: { before: number; after: number };
}

const CLIENTS = 32;
const HANG_MS = 120_000;
const UPLOADS = { count: 10, bytes: 3 * 1024 * 1024, headStartMs: 1000 };
const SLOW_TARGET = 500_000;
/** On a slow machine the run may take this many times its seconds to reach its counts. */
const OVERRUN = 3;

export function total(counts: Record<string, number>): number {
  return Object.values(counts).reduce((sum, count) => sum + count, 0);
}

/** Sends checked traffic along a route while it fails. Throws if the sidecar dies or does not recover. */
export async function soak(plan: Plan, startRig: StartSoakRig): Promise<Findings> {
  const rig = await startRig((await startTcpTarget(answerTransfer)).port);
  const findings = await new Soak(plan, rig).run();
  findings.lastBytes = await endRuns(rig, plan.seed, plan.endings);
  return findings;
}

class Soak {
  readonly #plan: Plan;
  readonly #rig: SoakRig;
  readonly #port: number;
  readonly #sidecar: number;
  readonly #start = performance.now();
  readonly #findings: Findings;
  /** A new object for each time between a recovery and the next fault. */
  #calm: object | undefined = {};
  #over = false;

  constructor(plan: Plan, rig: SoakRig) {
    const { ports, sidecar } = rig.held;
    [this.#plan, this.#rig, this.#port, this.#sidecar] = [plan, rig, ports.target, sidecar];
    this.#findings = {
      seconds: 0,
      bytes: 0,
      endings: { complete: 0, reset: 0, abandoned: 0, corrupt: 0, cut: 0, unprovoked: 0, hung: 0 },
      faults: {},
      memory: [],
      longestWaitMs: 0,
      lastBytes: [],
      descriptors: { before: openDescriptors(sidecar), after: 0 },
    };
  }

  async run(): Promise<Findings> {
    const clients = Array.from({ length: CLIENTS }, (_, index) => this.#connectOverAndOver(index));
    await this.#injectFaults().finally(() => (this.#over = true));
    await Promise.all(clients);
    this.#findings.seconds = this.#seconds();

    const { descriptors } = this.#findings;
    const settled = (): boolean => (descriptors.after = openDescriptors(this.#sidecar)) <= descriptors.before;
    // If they stay open, the findings say so.
    await waitFor('descriptors to close', settled, 10_000).catch(() => undefined);
    return this.#findings;
  }

  #seconds(): number {
    return (performance.now() - this.#start) / 1000;
  }

  async #injectFaults(): Promise<void> {
    const { seed, seconds, faults, connections } = this.#plan;
    const random = new Random(`${seed}/faults`);
    const findings = this.#findings;
    const isDone = (): boolean =>
      this.#seconds() >= seconds &&
      total(findings.faults) >= faults &&
      total(findings.endings) >= connections;
    while (!isDone() && this.#seconds() < OVERRUN * seconds + HANG_MS / 1000) {
      // Half of the time is left for the faults themselves.
      const pauseMs = random.below(Math.ceil((1000 * seconds) / faults));
      const isSlowdown = this.#rig.link !== undefined && total(findings.faults) % 10 === 5;
      if (!isSlowdown || !this.#rig.slowsOnlyNewLogins) await sleep(pauseMs);
      const fault = isSlowdown
        ? this.#slowdown(...random.pick(Object.entries(SLOW_LINKS)))
        : this.#rig.nextFault(random);
      const { name } = fault;
      // A slow link is no excuse for a reset.
      if (!isSlowdown) this.#calm = undefined;
      await fault.inject(async () => {
        const probe = await Promise.race([
          transfer(this.#port, { seed, up: 1, down: 1 }),
          sleep(HANG_MS, 'hung', { ref: false }),
        ]);
        if (probe !== 'complete') throw new Error(`After "${name}" a new connection was ${probe}.`);
      });
      this.#calm ??= {};
      findings.faults[name] = (findings.faults[name] ?? 0) + 1;
      findings.memory.push(residentMiB(this.#sidecar));
    }
  }

  /** Fills a slow link with uploads, and times a small request beside them. */
  #slowdown(name: string, rates: Rates): Fault {
    const inject = async (probe: () => Promise<void>): Promise<void> => {
      this.#rig.link?.throttle(rates);
      const bytes = depositBytes({ seed: 0, up: UPLOADS.bytes });
      const uploads = Array.from({ length: UPLOADS.count }, () => connect(this.#port, '127.0.0.1'));
      for (const upload of uploads)
        upload.on('error', () => this.#findings.endings.unprovoked++).write(bytes);
      await sleep(UPLOADS.headStartMs);
      const start = performance.now();
      await probe();
      this.#findings.longestWaitMs = Math.max(this.#findings.longestWaitMs, performance.now() - start);
      uploads.forEach(abort);
      this.#rig.link?.throttle({});
    };
    return { name, inject };
  }

  async #connectOverAndOver(client: number): Promise<void> {
    const random = new Random(`${this.#plan.seed}/${client}`);
    while (!this.#over) {
      const ending = await this.#connectOnce(random);
      this.#findings.endings[ending]++;
    }
  }

  async #connectOnce(random: Random): Promise<Ending> {
    const size = (): number =>
      random.below(random.oneIn(1000) ? 6_000_000 : random.oneIn(30) ? 200_000 : 4000);
    const work = {
      seed: random.below(2 ** 31),
      up: size(),
      down: size(),
      halfClose: random.oneIn(2) && this.#rig.carriesHalfClose,
      ...(random.oneIn(20) && { targetBytesPerSecond: SLOW_TARGET }),
    };
    const [abandons, isSlow] = [random.oneIn(50), random.oneIn(20)];
    const calm = this.#calm;
    let timer: NodeJS.Timeout | undefined;
    const outcome = await new Promise<Ending>((resolve) => {
      timer = setTimeout(resolve, HANG_MS, 'hung');
      void transfer(this.#port, work, (socket) => {
        if (abandons) {
          resolve('abandoned');
          abort(socket);
        } else if (isSlow) setTimeout(socket.pause().resume.bind(socket), 10);
      }).then(resolve);
    });
    clearTimeout(timer);
    if (outcome === 'complete') this.#findings.bytes += work.up + work.down;
    return outcome === 'reset' && calm !== undefined && calm === this.#calm ? 'unprovoked' : outcome;
  }
}
