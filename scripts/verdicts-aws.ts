// Compares who the provider signs as, and which servers it calls, with the AWS CLI and hashicorp/aws.
import { parseArgs } from 'node:util';
import { compareAwsVerdicts, generateCase } from '../test/support/aws-verdicts/compare.ts';

const { values } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    cases: { type: 'string', default: '1000' },
    first: { type: 'string', default: '0' },
    // A folder that keeps the vendors' verdicts. Empty it when their programs or the stand-in change.
    cache: { type: 'string' },
  },
});
const [seed, count, first] = [Number(values.seed), Number(values.cases), Number(values.first)];
if (![seed, count, first].every(Number.isInteger) || count < 1) {
  throw new Error('--seed, --cases and --first take whole numbers.');
}

const cases = Array.from({ length: count }, (_, index) => generateCase(seed, first + index));
const { counts, faults } = await compareAwsVerdicts(cases, values.cache);
for (const fault of faults) console.log(`${fault}\n`);
console.log(JSON.stringify({ seed, cases: count, ...counts, faults: faults.length }, null, 2));
if (faults.length > 0) process.exitCode = 1;
