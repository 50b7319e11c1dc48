import { LOCAL_RULES } from '../../../src/model/ports/local-rules.ts';
import { Machine } from './machine.ts';
import { Violation } from './promises.ts';
import { Model } from './terraform-model.ts';

const SEEDS = Number(process.env.JUMPHOST_TEST_SEEDS ?? 300);

/** A linear congruential generator, whose high bits are good enough here. */
function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1);
  return () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
}

function play(seed, machine = new Machine()) {
  const model = new Model(machine, randomFrom(seed));
  try {
    model.play();
  } catch (error) {
    error.message = `Seed ${seed}: ${error.message}\n${model.story.join('\n')}`;
    throw error;
  }
  return model.counts;
}

function finds(fault, newMachine): boolean {
  for (let seed = 1; seed <= SEEDS; seed++) {
    try {
      play(seed, newMachine());
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
      if (error.fault === fault) return true;
    }
  }
  return false;
}

test("whatever Terraform asks in whatever order, a connection goes through its own run's tunnel, or nowhere", () => {
  const total = { steps: 0, applied: 0, refused: 0, served: 0, reverse: 0, testRuns: 0, kills: 0 };
  for (let seed = 1; seed <= SEEDS; seed++) {
    const counts = play(seed);
    for (const name in total) total[name] += counts[name];
  }
  // The stories get far enough to show something.
  expect(total.applied).toBeGreaterThan(2 * SEEDS);
  expect(Math.min(total.refused, total.reverse, total.testRuns, total.kills)).toBeGreaterThan(SEEDS / 4);
  expect(total.served).toBeGreaterThan(total.steps);
});

test.each([
  [857, "a killed sidecar's clients would fall back on the login that it had renewed"],
  [2372, 'a creation would end the lease by which an equal resource finds its port'],
  [4807, 'a lease of a killed sidecar would come back over a later one'],
  [11_526, 'a port that the plan has shown would move in the apply'],
  [11_599, 'a leaving block would take a port on the bastion from a new one'],
  [16_726, "a creation would end another name's planned lease"],
  [18_285, "a plan would keep a port on the bastion that is another block's"],
])('and in the rare story %i, where %s', (seed) => expect(() => play(seed)).not.toThrow());

test('the model finds crossed requests if a port leads to one tunnel for every client', () => {
  class Unasking extends Machine {
    carrierFor(client, port) {
      const [first] = this.leases.filter(
        ({ listenAddress }) => listenAddress.port === port && !listenAddress.onBastion,
      );
      return first && super.carrierFor({ ...client, runs: [first.lease.owner] }, port);
    }
  }
  expect(finds('crossed', () => new Unasking())).toBe(true);
});

test.each([
  ['same-block', 'refuse', 'needless refusal'],
  ['each-run-has-its-own-tunnel', 'wait', 'needless refusal'],
  ['each-run-has-its-own-tunnel', 'replace', 'dead port'],
  ['another-run', 'replace', 'crossed'],
  ['state-not-planned-yet', 'replace', 'crossed'],
  ['state-not-planned-yet', 'keep', 'crossed'],
  ['chosen-by-another-block', 'replace', 'crossed'],
  ['old-dependents-still-need-it', 'replace', 'crossed'],
  ['two-blocks', 'replace', 'crossed'],
])('and notices if the rule %s says %s', (name, outcome, expected) => {
  const mutant = LOCAL_RULES.map((rule) => (rule.name === name ? { ...rule, outcome } : rule));
  expect(finds(expected, () => new Machine(mutant))).toBe(true);
});
