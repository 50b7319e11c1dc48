// Compares the provider with kubectl on kubeconfigs and certificates, on more cases than `npm test` has time for.
import { parseArgs } from 'node:util';
import { cleanUp } from '../test/support/cleanup.ts';
import { chainCases, poolCases } from '../test/support/kubectl-verdicts/chains.ts';
import { compareWithKubectl } from '../test/support/kubectl-verdicts/compare.ts';
import { kubeconfigCases } from '../test/support/kubectl-verdicts/kubeconfigs.ts';
import { World } from '../test/support/kubectl-verdicts/world.ts';
import { applyPatches } from './build/patches.ts';

const { values } = parseArgs({
  options: { seed: { type: 'string', default: '1' }, cases: { type: 'string', default: '1000' } },
});
const [seed, count] = [Number(values.seed), Number(values.cases)];
if (!Number.isInteger(seed) || !Number.isInteger(count) || count < 0) {
  throw new Error('--seed and --cases take whole numbers.');
}

applyPatches();
try {
  const world = new World();
  const sets = {
    certificates: [...(await chainCases(world)), ...(await poolCases(world))],
    kubeconfigs: await kubeconfigCases(world, seed, count),
  };
  for (const [set, cases] of Object.entries(sets)) {
    const { counts, faults } = await compareWithKubectl(world, cases);
    for (const fault of faults) console.log(`${fault}\n`);
    console.log(JSON.stringify({ set, seed, cases: cases.length, ...counts }, null, 2));
    if (faults.length > 0) process.exitCode = 1;
  }
} finally {
  await cleanUp();
}
