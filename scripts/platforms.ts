// Runs test/platforms/ on the executables of other platforms, under emulators, or on this machine's own.
import { buildBundle } from './build/bundle.ts';
import { buildExecutable } from './build/executable.ts';
import { BUNDLE, EXECUTABLE } from './build/paths.ts';
import { PREPARE } from './platforms/executables.ts';
import { buildAndTest, conclude, WITH_PROGRESS } from './tools/jest.ts';

const USAGE = `Usage: npm run platforms -- [MACHINE...] [JEST_OPTIONS]

  wine   The Windows executable under Wine
  qemu   The Linux arm64 executable under qemu
  here   This machine's own executable, with its own Terraform and sshd

The default is wine and qemu, which need Debian on amd64.`;

const args = process.argv.slice(2);
const firstOption = args.findIndex((argument) => argument.startsWith('-'));
const named = args.splice(0, firstOption < 0 ? args.length : firstOption);
const machines = named.length > 0 ? named : Object.keys(PREPARE);
if (args.includes('--help') || machines.some((name) => name !== 'here' && !Object.hasOwn(PREPARE, name))) {
  console.error(USAGE);
  process.exit(args.includes('--help') ? 0 : 2);
}

await buildBundle(BUNDLE);
await buildExecutable(BUNDLE, EXECUTABLE);
for (const machine of machines) await PREPARE[machine]?.();

const files = [
  'main-job',
  // The stand-ins for AWS and Kubernetes need Linux.
  ...(process.platform === 'linux' ? ['routes'] : []),
  ...machines.filter((machine) => machine !== 'here'),
];
const jest = [
  ...files.map((file) => `--testMatch=**/test/platforms/${file}.platform.ts`),
  ...WITH_PROGRESS,
  ...['--runInBand', '--testTimeout=600000'],
];
conclude(buildAndTest([...jest, ...args], { JUMPHOST_TEST_MACHINES: machines.join(',') }));
