// Runs the Kubernetes tests against a real kubelet and containerd in qemu. Arguments go to jest, in place of the default.
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { HOST_ADDRESS, IS_REAL_KUBELET, TAP } from '../test/support/real-kubelet/guest.ts';
import { guestFiles, hostFiles, hostProgram } from './tools/guest.ts';
import { installTestTools } from './tools/install.ts';
import { buildAndTest, conclude, WITH_PROGRESS } from './tools/jest.ts';
import { pinnedProgram, systemProgram } from './tools/programs.ts';
import { execute } from './tools/store.ts';

const DEFAULT_TESTS = [
  'test/e2e/kubernetes',
  'test/e2e/legs/contract',
  '-t',
  '^(forwarding|protocols|retries|sessions|login|Terraform|kubernetes) ',
];
const args = process.argv.slice(2);

/** The tests get a network namespace of their own, from which nothing can be downloaded. */
async function runInNamespace(): Promise<void> {
  await installTestTools();
  await Promise.all([hostFiles(), guestFiles(), pinnedProgram('kubelet')]);
  const user = process.getuid?.() === 0 ? [] : ['--map-current-user', '--keep-caps'];
  const command = [...user, '--net', process.execPath, import.meta.filename, ...args];
  const env = { ...process.env, JUMPHOST_TEST_KUBELET: 'real' };
  process.exitCode = spawnSync(systemProgram('unshare'), command, { stdio: 'inherit', env }).status ?? 1;
}

/** Whatever the guest or a pod sends to the host's address arrives at its loopback address. */
async function connectGuest(): Promise<void> {
  const commands = [
    'link set lo up',
    `tuntap add ${TAP} mode tap`,
    `address add ${HOST_ADDRESS}/24 dev ${TAP}`,
    `link set ${TAP} up`,
    'route add 10.10.0.0/16 via 10.9.0.2',
  ];
  for (const command of commands) await execute(systemProgram('ip'), command.split(' '));
  writeFileSync(`/proc/sys/net/ipv4/conf/${TAP}/route_localnet`, '1');
  const [loader, ...nft] = await hostProgram('usr/sbin/nft');
  const rule = `type nat hook prerouting priority -100; iifname ${TAP} dnat to 127.0.0.1;`;
  await execute(loader, [...nft, `table ip guest { chain arrivals { ${rule} }; }`]);
}

if (IS_REAL_KUBELET) {
  await connectGuest();
  // There is one tap device, so one guest at a time.
  conclude(
    buildAndTest([
      ...WITH_PROGRESS,
      '--runInBand',
      '--testTimeout=900000',
      ...(args.length > 0 ? args : DEFAULT_TESTS),
    ]),
  );
} else await runInNamespace();
