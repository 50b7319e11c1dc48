import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from '../../test/support/child.ts';
import { startJumphost } from '../../test/support/command-line.ts';
import { gcloudFor } from '../../test/support/gcloud.ts';
import { INSTANCE, KEY_FILE, PLACE, PROJECT, startGoogle, ZONE } from '../../test/support/google.ts';
import { launchPlugin, packed } from '../../test/support/plugin-client.ts';
import { freePort } from '../../test/support/ports.ts';
import { startTcpTarget } from '../../test/support/targets.ts';
import { answerTransfer, transfer } from '../../test/support/traffic.ts';
import { createWorkspace } from '../../test/support/workspace.ts';
import { MIB } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, interleave } from './statistics.ts';

const OTHER = 'gcloud compute start-iap-tunnel';
const TRANSFER_BYTES = 64 * MIB;

/** Prepares a tunnel on that port. The clock runs from `start` to the first answer. */
type Contender = (port: number) => Promise<{ start(): Promise<unknown>; stop(): Promise<unknown> }>;

/** The milliseconds from `since` to the answer's last byte. gcloud takes seconds more to pass the target's close on. */
async function carry(port: number, up: number, down: number, since = performance.now()): Promise<number> {
  let answeredAt = NaN;
  const outcome = await transfer(port, { seed: 1, up, down }, () => (answeredAt = performance.now()));
  if (outcome !== 'complete') throw new Error(`A transfer was ${outcome}.`);
  return answeredAt - since;
}

async function said(program: Child, words: RegExp): Promise<void> {
  const ended = program.succeeded([]);
  ended.catch(() => undefined);
  while (!words.test(program.stdout + program.stderr)) await Promise.race([sleep(2), ended]);
}

/** Both sides log in with a service account's key, and try the target once before they are ready. */
export async function iap({ rounds }: Rig): Promise<Row[]> {
  const google = await startGoogle();
  const { port: target } = await startTcpTarget(answerTransfer);
  const gcloud = await gcloudFor(google, KEY_FILE);
  const env = { ...google.keyEnv, GOOGLE_PROJECT: PROJECT, GOOGLE_ZONE: ZONE };
  const relayUrl = `wss://localhost:${google.port}/v4`;

  const theirs: Contender = (port) => {
    let child: Child | undefined;
    const options = [
      `--zone=${ZONE}`,
      `--local-host-port=127.0.0.1:${port}`,
      `--iap-tunnel-url-override=${relayUrl}`,
    ];
    return Promise.resolve({
      start: () =>
        said(
          (child = gcloud('compute', 'start-iap-tunnel', INSTANCE, String(target), ...options)),
          /Listening on/,
        ),
      stop: async () => child?.kill(),
    });
  };
  const byCommand: Contender = async (port) => {
    const workspace = await createWorkspace({}, { providers: [], env });
    const route = ['--type', 'iap', '--gcp-iap-instance', INSTANCE, '--gcp-iap-relay-url', relayUrl];
    return {
      start: () =>
        said(
          startJumphost(workspace, ['open', '--json', ...route, `${port}=localhost:${target}`]),
          /tunnels/,
        ),
      stop: () => workspace.forget(),
    };
  };
  const byPlugin: Contender = async (port) => {
    const workspace = await createWorkspace({}, { providers: [], env });
    const { call } = await launchPlugin({ env: workspace.env });
    await call('ConfigureProvider', { config: packed({ gcp_iap: { ...PLACE, relay_url: relayUrl } }) });
    return {
      start: () =>
        call('ReadDataSource', {
          typeName: 'jumphost_iap',
          config: packed({ port: target, local_port: port }),
        }),
      stop: () => workspace.forget(),
    };
  };

  const measure = async (
    count: number,
    ours: Contender,
    [up, down] = [0, 0],
  ): Promise<[number[], number[]]> => {
    const on = (contender: Contender) => async (): Promise<number> => {
      const port = await freePort();
      const tunnel = await contender(port);
      try {
        const startedAt = performance.now();
        await tunnel.start();
        const readyMs = await carry(port, 1, 1, startedAt);
        return up + down === 0 ? readyMs : (up + down) / MIB / ((await carry(port, up, down)) / 1000);
      } finally {
        await tunnel.stop();
      }
    };
    const found = await interleave(rounds ?? count, { ours: on(ours), theirs: on(theirs) });
    return [found.ours, found.theirs];
  };
  // gcloud's first start compiles its Python.
  await gcloud('compute', 'start-iap-tunnel', '--help').finished;
  return [
    ["IAP: Terraform's call to first answer", ...comparison(...(await measure(11, byPlugin)), 'ms', OTHER)],
    [
      'IAP: launch of `jumphost open` to first answer',
      ...comparison(...(await measure(11, byCommand)), 'ms', OTHER),
    ],
    ['IAP: upload', ...comparison(...(await measure(5, byPlugin, [TRANSFER_BYTES, 1])), 'MiB/s', OTHER)],
    ['IAP: download', ...comparison(...(await measure(5, byPlugin, [0, TRANSFER_BYTES])), 'MiB/s', OTHER)],
  ];
}
