import { parseArgs } from 'node:util';
import { runCommand, wholeNumber } from './bench/command.ts';
import { iapRig } from './soak/iap.ts';
import { azureBastionRig } from './soak/azure-bastion.ts';
import { kubernetesRig } from './soak/kubernetes.ts';
import { describeFindings, failuresOf } from './soak/report.ts';
import type { StartSoakRig } from './soak/rig.ts';
import { soak } from './soak/run.ts';
import { sshRig } from './soak/ssh.ts';
import { ssmRig } from './soak/ssm.ts';
import { buildProvider } from './tools/build-provider.ts';

// prettier-ignore
const RIGS = new Map<string, StartSoakRig>([
  ['ssh', sshRig],
  ['ssm', ssmRig],
  ['iap', iapRig],
  ['azure-bastion', azureBastionRig],
  ['kubernetes', kubernetesRig],
]);

const USAGE = `Usage: npm run soak -- [--route ssh] [--seed 1] [--seconds 600] [--connections 100000] [--faults 200] [--endings 10]

Sends checked traffic along a route on loopback while it fails, until the seconds, connections and faults are
reached. Then so many runs end with data on its way.
The seed fixes the faults and each client's transfers, though not how they interleave.
Routes: ${[...RIGS.keys()].join(', ')}`;

await runCommand(async () => {
  const { values } = parseArgs({
    options: {
      route: { type: 'string', default: 'ssh' },
      seed: { type: 'string', default: '1' },
      seconds: { type: 'string', default: '600' },
      connections: { type: 'string', default: '100000' },
      faults: { type: 'string', default: '200' },
      endings: { type: 'string', default: '10' },
      help: { type: 'boolean' },
    },
  });
  if (values.help) {
    console.log(USAGE);
    return;
  }
  const plan = {
    seed: wholeNumber('seed', values.seed),
    seconds: wholeNumber('seconds', values.seconds),
    connections: wholeNumber('connections', values.connections),
    faults: wholeNumber('faults', values.faults),
    endings: wholeNumber('endings', values.endings),
  };
  const rig = RIGS.get(values.route);
  if (!rig) throw new Error(`There is no route "${values.route}".\n\n${USAGE}`);

  buildProvider();
  const findings = await soak(plan, rig);
  console.log(describeFindings(findings));
  const failures = failuresOf(plan, findings);
  if (failures.length > 0) throw new Error(failures.join('\n'));
});
