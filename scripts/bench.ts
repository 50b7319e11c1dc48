import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus, machine, type } from 'node:os';
import { parseArgs } from 'node:util';
import { setFlagsFromString } from 'node:v8';
import { cleanUp } from '../test/support/cleanup.ts';
import { access, besideAdmissions, keeper, sharedPort } from './bench/access.ts';
import { runCommand, wholeNumber } from './bench/command.ts';
import { idle, manyConnections, stalledReaders } from './bench/footprint.ts';
import { iap } from './bench/iap.ts';
import { kubernetes } from './bench/kubernetes.ts';
import { type Rig, type Row, startRig } from './bench/rig.ts';
import { savedPlan } from './bench/saved-plan.ts';
import { ssm } from './bench/ssm.ts';
import { handshake, manyTunnels, plan } from './bench/starting.ts';
import {
  besideBulk,
  connection,
  firstConnections,
  longPath,
  request,
  slowLink,
  throughput,
} from './bench/traffic.ts';
import { buildProvider } from './tools/build-provider.ts';
import { DEFAULT_CORE } from './tools/cores.ts';
import { program } from './tools/programs.ts';

const MEASURES = new Map<string, (rig: Rig) => Promise<Row[]>>([
  ['throughput', throughput],
  ['long-path', longPath],
  ['request', request],
  ['connection', connection],
  ['first-connections', firstConnections],
  ['access', access],
  ['beside-admissions', besideAdmissions],
  ['keeper', keeper],
  ['shared-port', sharedPort],
  ['beside-bulk', besideBulk],
  ['slow-link', slowLink],
  ['handshake', handshake],
  ['plan', plan],
  ['many-tunnels', manyTunnels],
  ['saved-plan', savedPlan],
  ['idle', idle],
  ['stalled-readers', stalledReaders],
  ['many-connections', manyConnections],
  ['ssm', ssm],
  ['iap', iap],
  ['kubernetes', kubernetes],
]);

const USAGE = `Usage: npm run bench -- [--only MEASURE,...] [--rounds N]

Prints the table of docs/performance.md. It runs on Linux, on loopback.
Measures: ${[...MEASURES.keys()].join(', ')}`;

async function describeMachine(): Promise<string> {
  const ssh = /OpenSSH_[\w.]+/.exec(
    spawnSync(await program('ssh'), ['-V'], { encoding: 'utf8' }).stderr,
  )?.[0];
  const hardware = `${availableParallelism()} CPUs (${cpus()[0]?.model ?? 'unknown'})`;
  return `Measured on ${type()} ${machine()} with ${hardware}, ${ssh ?? 'ssh'} and ${DEFAULT_CORE}.`;
}

await runCommand(async () => {
  const { values } = parseArgs({
    options: { only: { type: 'string' }, rounds: { type: 'string' }, help: { type: 'boolean' } },
  });
  if (values.help) {
    console.log(USAGE);
    return;
  }
  const rounds = values.rounds === undefined ? undefined : wholeNumber('rounds', values.rounds);
  const measures = (values.only?.split(',') ?? [...MEASURES.keys()]).map((name) => {
    const measure = MEASURES.get(name);
    if (!measure) throw new Error(`There is no measure "${name}".\n\n${USAGE}`);
    return measure;
  });

  // The delay proxy and the stand-ins run in this process, and would spend much of a core on collecting garbage.
  setFlagsFromString('--heap-growing-percent=1000');
  setFlagsFromString('--no-parallel-scavenge');
  setFlagsFromString('--no-concurrent-array-buffer-sweeping');
  buildProvider();
  console.log(`${await describeMachine()}\n`);
  console.log('| Measure | jumphost | Compared with | Ratio (quartiles) |\n|---|---|---|---|');
  for (const measure of measures) {
    for (const row of await measure(await startRig(rounds))) console.log(`| ${row.join(' | ')} |`);
    await cleanUp();
  }
});
