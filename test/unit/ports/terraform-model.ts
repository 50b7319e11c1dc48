// Terraform's calls to the provider, in any order that Terraform allows, for several jobs on one machine.
import { createHash } from 'node:crypto';
import { successorAmong } from '../../../src/provider/saved-plan/succession.ts';
import type { Machine, Way } from './machine.ts';
import { checkEnd, checkEveryClient, checkRefusal, hasTwins, Violation } from './promises.ts';

const TARGETS = ['db', 'api'];
/** Two are also first choices. */
const CONFIGURED_PORTS = [15_432, 20_000, 20_001];

function waysOf(job: number, phase: string): Way[] {
  const way = (name, site, digest, hostname = 'bastion') => ({ name, site, digest, hostname });
  return [
    way('plain', 'staging', 'plain', 'staging'),
    way(`plain with the key of ${job}`, 'staging', 'plain with a key', 'staging'),
    ...['staging', 'production'].flatMap((site) => [
      way(`argument ${site}`, site, `argument ${site}`),
      way(`token for ${site} in ${job} ${phase}`, site, `token for ${site}`),
      // A gateway picks the site by the key, so nothing but a secret tells these apart.
      way(`gateway with the key of ${site}`, site, 'gateway', 'gateway'),
      way(`gateway with a key of ${site} for ${job} ${phase}`, site, 'gateway', 'gateway'),
    ]),
  ];
}

const keys = new Map();

/** Keys differ, but there are only three first choices among them. */
function keyOf({ way, target, name, isReverse }): string {
  const recipe = `${waysOf(0, '')[way].hostname} ${target} ${name} ${isReverse}`;
  if (!keys.has(recipe)) {
    const digest = createHash('sha256').update(recipe).digest();
    keys.set(recipe, `0000000${digest[0] % 3}${digest.toString('hex', 0, 4)}`);
  }
  return keys.get(recipe);
}

const isResource = (block) => block?.form === 'resource';

/** What a saved plan stores of a change. */
function savedChangeOf({ block, old, at, isUnknown, isUpdate, succeeds }) {
  return {
    succeedsId: succeeds ? old.id : undefined,
    planned: isResource(block) && !isUnknown ? { request: { listenPort: at } } : undefined,
    unsettledPort: isUnknown ? (block.port ?? (isUpdate ? old.at : undefined)) : undefined,
  };
}

export class Model {
  readonly counts = { steps: 0, applied: 0, refused: 0, served: 0, reverse: 0, testRuns: 0, kills: 0 };
  readonly story: string[] = [];
  readonly #machine: Machine;
  readonly #random: () => number;
  readonly #plugins = new Set();
  #runs = [];
  #serial = 0;

  constructor(machine, random) {
    this.#machine = machine;
    this.#random = random;
  }

  play(): void {
    this.#machine.findsCallers = this.#below(8) > 0;
    // Jobs tend to be copies of one another.
    const shared = Array.from({ length: 4 }, () => this.#newBlock());
    const jobs = Array.from({ length: 1 + this.#below(3) }, (_, job) => this.#job(job, shared));
    const steps = this.#inAnyOrder(jobs);
    while (!steps.next().done) {
      if (this.#below(150) === 0) this.#kill();
      if (this.#below(10) === 0 && this.#runs.length > 0)
        this.#machine.reopenLost(this.#pick(this.#runs).owner, this.#hasEnded);
      this.counts.steps++;
      this.counts.served += checkEveryClient(this.#machine, this.#runs);
    }
  }

  #below = (count) => Math.floor(this.#random() * count);
  #pick = (list) => list[this.#below(list.length)];
  #hasEnded = (pid) => !this.#plugins.has(pid);

  *#inAnyOrder(tasks) {
    for (const left = [...tasks]; left.length > 0;) {
      const index = this.#below(left.length);
      if (left[index].next().done) left.splice(index, 1);
      yield;
    }
  }

  #newBlock() {
    return {
      form: this.#pick(['resource', 'resource', 'resource', 'data', 'ephemeral']),
      isReverse: this.#below(5) === 0,
      way: this.#below(waysOf(0, '').length),
      target: this.#pick(TARGETS),
      name: null,
      port: this.#below(4) === 0 ? this.#pick(CONFIGURED_PORTS) : undefined,
    };
  }

  #edit(block) {
    const other = this.#newBlock();
    if (!block) return this.#below(2) ? other : undefined;
    const edits = [
      { target: other.target },
      { way: other.way },
      { port: other.port },
      { name: ++this.#serial },
    ];
    const edit = this.#pick([undefined, ...edits, { ...edits[0], ...edits[3] }, {}, {}, {}, {}, {}, {}]);
    return edit && { ...block, ...edit };
  }

  /** Under `terraform test`, one process plans and applies many times. */
  *#job(job, shared) {
    const isTest = this.#below(5) === 0;
    let blocks = shared.map((block) => (this.#below(2) ? block : undefined));
    const state = [];
    let run;
    for (let round = 0; round < 4; round++) {
      run ??= this.#startRun(job);
      const plan = [];
      yield* this.#phase(
        run,
        'plan',
        blocks.map((block, slot) => this.#plan(run, slot, block, state[slot], plan)),
      );
      if (!run.failed && !isTest && this.#below(3) === 0) {
        this.#endRun(run);
        run = this.#startRun(job, plan);
        yield* this.#inPlugin(run, this.#resume(run, plan));
      }
      if (!run.failed)
        yield* this.#phase(
          run,
          'apply',
          plan.map((change) => this.#apply(run, change, state)),
        );
      if (!run.failed) {
        this.counts.applied++;
        if (!run.isReused) checkEnd(this.#machine, run);
      }
      if (isTest && !run.failed && round < 3) {
        Object.assign(run, { given: [], isReused: true });
        this.story.push(`run ${run.owner.pid} goes on to its next test`);
        this.counts.testRuns++;
      } else run = this.#endRun(run);
      blocks = blocks.map((block) => this.#edit(block));
    }
  }

  #startRun(job, savedPlan?) {
    const owner = { pid: ++this.#serial, startedAt: '1' };
    const run = { job, owner, savedPlan, given: [], asked: [], phase: 'apply', failed: false, wasHit: false };
    this.#runs.push(run);
    this.story.push(`run ${owner.pid} of job ${job} starts${savedPlan ? ' from a saved plan' : ''}`);
    return run;
  }

  #endRun(run): undefined {
    this.#runs = this.#runs.filter((other) => other !== run);
    this.#machine.release(run.owner);
    this.story.push(`run ${run.owner.pid} ends`);
  }

  /** Each block has a provider alias of its own, whose plugin exits when the block is done. */
  *#phase(run, phase, nodes) {
    run.phase = phase;
    yield* this.#inAnyOrder(nodes.map((node) => this.#inPlugin(run, node)));
    for (const { blockId } of run.given.filter(({ form }) => form === 'ephemeral'))
      this.#machine.release(run.owner, blockId);
    // In the apply, the dependents of a new port wait for its resource.
    run.given = run.given.filter(({ form }) => form !== 'ephemeral' && form !== 'planned');
  }

  *#inPlugin(run, node) {
    const plugin = { pid: ++this.#serial, startedAt: this.#machine.now() };
    this.#plugins.add(plugin.pid);
    for (run.plugin = plugin; !run.failed && !node.next().done; run.plugin = plugin) yield;
    this.#plugins.delete(plugin.pid);
  }

  /** One call that opens a tunnel. Its dependents hold the address from then on, unless it `isProvisional`. */
  #open(run, slot, block, how) {
    const {
      blockId,
      form = block.form,
      state = 'configured',
      port,
      isReserved = false,
      mayFail,
      isProvisional,
      portSource,
      ...terms
    } = how;
    const { target, isReverse } = block;
    // Without a login there is no way to reserve a port on the bastion.
    if (isReverse && isReserved) return port;
    const way = waysOf(run.job, run.phase)[block.way];
    const given = state === 'configured' ? 'configured' : 'recorded';
    const lease = {
      owner: run.owner,
      blockId,
      form,
      state,
      access: this.#machine.findsCallers ? 'user' : 'machine',
      key: keyOf(block),
      portSource: port === undefined ? 'chosen' : (portSource ?? given),
      plugin: run.plugin,
      settingsDigest: isReserved ? undefined : way.digest,
    };
    // Every other run's plan has the whole route of a new tunnel, whose own sidecar then keeps its port.
    const hasRoute = !isReserved || (form === 'planned' && state === 'recorded' && run.owner.pid % 2 === 0);
    const request = {
      ...terms,
      lease,
      way: hasRoute ? way : null,
      isReservation: isReserved,
      target,
      isReverse,
      port,
    };
    const { port: got, rule } = this.#machine.open(request, this.#hasEnded);
    const meant = `${way.site}/${target}`;
    const by = `${isReverse ? 'in reverse ' : ''}by ${isReserved ? 'no route' : way.name}`;
    this.story.push(
      `run ${run.owner.pid}: ${state} ${form} ${blockId} of slot ${slot} ${by} to ${meant} on ${port ?? 'any port'}: ${got ?? rule}`,
    );
    const asked = { slot, port: got ?? port, target, way, isReserved, isReverse };
    run.refusedBy = rule;
    if (got === undefined) {
      this.counts.refused++;
      checkRefusal(this.#machine, this.#runs, run, asked);
      run.failed ||= !mayFail;
      return undefined;
    }
    run.asked.push(asked);
    if (isReverse) this.counts.reverse++;
    if ((run.phase === 'apply' && form === 'planned') || (isReverse && isProvisional)) return got;
    // A block may change its own destination, and so may its replacement on a port that both configure.
    const site = isReverse ? way.site : undefined;
    const isOnPort = (one) => one.slot === slot && one.port === got && Boolean(one.site) === isReverse;
    const earlier = run.given.find((one) => isOnPort(one) && (one.blockId === blockId || one.isSucceeded));
    const allowed = earlier?.meant.add(meant) ?? new Set([meant]);
    // A port on the bastion that the block has left is no longer the run's to keep.
    if (earlier && earlier.site !== site) run.given = run.given.filter((one) => !isOnPort(one));
    if (earlier?.blockId !== blockId || earlier.site !== site)
      run.given.push({ slot, blockId, form, port: got, site, meant: allowed });
    return got;
  }

  #openOld(run, { slot, old }, state, more = {}) {
    return this.#open(run, slot, old, { blockId: old.id, state, port: old.at, ...more });
  }

  #openOther(run, { slot, block }) {
    const blockId = block.form === 'data' ? `data-${keyOf(block)}` : `ephemeral-${++this.#serial}`;
    return this.#open(run, slot, block, { blockId, port: block.port });
  }

  *#plan(run, slot, block, old, plan) {
    const isSameType = isResource(block) && block.isReverse === old?.isReverse;
    const change = (plan[slot] = { slot, block, old, isUpdate: isSameType && old.name === block.name });
    if (old) {
      if (!old.isReverse) this.#openOld(run, change, 'recorded', { mayFail: true });
      yield;
      change.moves =
        !isSameType || (block.port === undefined ? block.name !== old.name : block.port !== old.at);
      if (change.moves) this.#openOld(run, change, 'leaving');
      else if (old.isReverse) this.#openOld(run, change, 'recorded', { mayFail: true, isProvisional: true });
      else if (!change.isUpdate) this.#openOld(run, change, 'kept');
    }
    if (!block || run.failed) return;
    if (!isResource(block)) {
      change.at = this.#openOther(run, change);
      return;
    }
    change.isUnknown = this.#below(6) === 0;
    change.succeeds = isSameType && !change.isUpdate && block.port === old.at;
    if (change.succeeds) this.#letSucceed(run, old);
    if (change.succeeds && old.isReverse && !change.isUnknown)
      this.#machine.mark(run.owner, old.id, 'successor-ready');
    if (!change.isUnknown) change.at = this.#planResource(run, change);
    else if (change.isUpdate && !change.moves) {
      change.at = this.#openOld(run, change, 'kept');
      this.#machine.mark(run.owner, old.id, 'settings-unknown');
    }
    if (change.succeeds && !run.failed)
      this.#machine.mark(run.owner, old.id, change.isUnknown ? 'successor-unknown' : 'successor-ready');
  }

  #letSucceed(run, old) {
    for (const given of run.given) if (given.blockId === old.id) given.isSucceeded = true;
  }

  #planResource(run, change) {
    const { slot, block, old, isUpdate } = change;
    const shown = run.savedPlan ? change.at : undefined;
    if (!isUpdate) {
      change.plannedAs = `planned-${++this.#serial}`;
      return this.#open(run, slot, block, {
        blockId: change.plannedAs,
        form: 'planned',
        port: block.port ?? shown,
      });
    }
    if (block.port !== undefined) return this.#open(run, slot, block, { blockId: old.id, port: block.port });

    const isKept = ({ lease, listenAddress }) =>
      lease.owner === run.owner &&
      lease.blockId === old.id &&
      lease.state === 'kept' &&
      listenAddress.port === old.at;
    const isNewTarget = block.target !== old.target;
    const leaves = run.savedPlan ? shown !== old.at : isNewTarget && !this.#machine.leases.some(isKept);
    if (!leaves) {
      const mayMove = !run.savedPlan;
      const port = this.#open(run, slot, block, {
        blockId: old.id,
        port: old.at,
        portSource: 'recorded',
        mayMove,
        mayFail: true,
      });
      if (port !== undefined) return port;
      const mustMove =
        run.refusedBy === 'recorded-for-two-tunnels' ||
        (run.refusedBy === 'two-blocks' && block.way !== old.way);
      run.failed ||= !(mayMove && mustMove) || this.#machine.leases.some(isKept);
    }
    if (!run.failed) this.#openOld(run, change, leaves && isNewTarget ? 'leaving' : 'displaced');
    return run.failed
      ? undefined
      : this.#open(run, slot, block, { blockId: old.id, form: 'planned', port: shown, avoid: [old.at] });
  }

  /** The ports are reserved first, and get their routes when the provider blocks arrive. */
  *#resume(run, plan) {
    for (const isReserved of [true, false]) {
      for (const change of plan) {
        const { slot, block, old, at, isUpdate, isUnknown } = change;
        if (block?.form === 'data')
          this.#open(run, slot, block, {
            blockId: `data-${keyOf(block)}`,
            state: 'saved',
            port: at,
            isReserved,
          });
        if (isUpdate && at === old.at) {
          const isConfirmed = !isUnknown && block.target === old.target;
          this.#open(run, slot, isConfirmed ? block : old, {
            blockId: old.id,
            state: isConfirmed ? 'saved' : 'recorded',
            port: at,
            isReserved,
          });
        } else if (isReserved && isResource(block) && !isUnknown && (!isUpdate || block.port === undefined)) {
          const blockId = isUpdate ? old.id : change.plannedAs;
          this.#open(run, slot, block, {
            blockId,
            form: 'planned',
            state: 'recorded',
            portSource: 'configured',
            port: at,
            isReserved,
          });
        }
        yield;
      }
    }
  }

  *#apply(run, change, state) {
    const { slot, block, old, at, isUpdate, succeeds } = change;
    if (old) {
      const successor = successorAmong(run.savedPlan?.map(savedChangeOf) ?? [], old.id);
      if (!old.isReverse)
        this.#openOld(run, change, successor?.planned ? 'replaced' : 'recorded', { mayFail: true });
      if (succeeds) this.#letSucceed(run, old);
      yield;
      if (!isUpdate) {
        if (successor) this.#machine.mark(run.owner, old.id, 'successor-ready');
        this.#machine.mark(run.owner, old.id, 'deleted');
        // Its dependents went before it, and the port is the configuration's to give anew.
        if (succeeds) run.given = run.given.filter(({ blockId }) => blockId !== old.id);
        state[slot] = undefined;
        yield;
      } else if (change.moves) this.#openOld(run, change, 'leaving');
    }
    if (block?.form === 'ephemeral') this.#openOther(run, change);
    if (!isResource(block) || run.failed) return;
    const port = this.#planResource(run, change);
    if (port === undefined) return;
    // Terraform ends the apply with an error of its own then.
    if (at !== undefined && port !== at) {
      if (!run.wasHit && !hasTwins(run)) throw new Violation('port moved', `from ${at} to ${port}`);
      run.failed = true;
    }
    yield;
    const id = isUpdate ? old.id : `resource-${++this.#serial}`;
    const portSource = isUpdate && block.port === undefined && port === old.at ? 'recorded' : 'configured';
    const plannedAs = isUpdate ? undefined : change.plannedAs;
    if (this.#open(run, slot, block, { blockId: id, port, portSource, plannedAs }) !== undefined)
      state[slot] = { ...block, id, at: port };
  }

  #kill() {
    const way = this.#pick(this.#runs.flatMap(({ asked }) => asked))?.way;
    if (!way) return;
    this.story.push(`the sidecar of ${way.name} is killed, with its keeper`);
    this.counts.kills++;
    this.#machine.kill(way);
    for (const run of this.#runs) run.wasHit = true;
  }
}
