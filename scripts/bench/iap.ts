import { setTimeout as sleep } from 'node:timers/promises';
import type { Child } from '../../test/support/child.ts';
import { startJumphost } from '../../test/support/command-line.ts';
import { gcloudFor } from '../../test/support/gcloud.ts';
import { INSTANCE, KEY_FILE, PLACE, PROJECT, startGoogle, ZONE } from '../../test/support/google.ts';
import { attributes } from '../../test/support/hcl.ts';
import { type HeldApply, holdAtPrompt } from '../../test/support/hold.ts';
import { launchPlugin, packed } from '../../test/support/plugin-client.ts';
import { freePort } from '../../test/support/ports.ts';
import { startTcpTarget } from '../../test/support/targets.ts';
import { answerTransfer, transfer } from '../../test/support/traffic.ts';
import { createWorkspace } from '../../test/support/workspace.ts';
import { download, MIB } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, interleave } from './statistics.ts';

const OTHER = 'gcloud compute start-iap-tunnel';
const UPLOAD_MIB = 32;
const DOWNLOAD_MS = 3000;

/** Prepares a tunnel from that port to the target. The clock runs from `start`, or for the time that it gives, to the first answer. */
type Contender = (
  port: number,
  target: number,
) => Promise<{ start(): Promise<unknown>; stop(): Promise<unknown> }>;

/** The milliseconds from `since` to the answer's last byte. gcloud takes seconds more to pass the target's close on. */
async function carry(port: number, up: number, since = performance.now()): Promise<number> {
  let answeredAt = NaN;
  const outcome = await transfer(port, { seed: 1, up, down: 1 }, () => (answeredAt = performance.now()));
  if (outcome !== 'complete') throw new Error(`A transfer was ${outcome}.`);
  return answeredAt - since;
}

async function said(program: Child, words: RegExp): Promise<void> {
  const ended = program.succeeded([]);
  ended.catch(() => undefined);
  while (!words.test(program.stdout + program.stderr)) await Promise.race([sleep(2), ended]);
}

/** Both sides log in with a service account's key, and try the target once before they are ready. */
export async function iap({ rounds, targets }: Rig): Promise<Row[]> {
  const google = await startGoogle();
  const { port: checked } = await startTcpTarget(answerTransfer);
  const gcloud = await gcloudFor(google, KEY_FILE);
  const env = { ...google.keyEnv, GOOGLE_PROJECT: PROJECT, GOOGLE_ZONE: ZONE };
  const relayUrl = `wss://localhost:${google.port}/v4`;

  const theirs: Contender = (port, target) => {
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
  const byCommand: Contender = async (port, target) => {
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
  const byPlugin: Contender = async (port, target) => {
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

  const byPlan: Contender = async (port, target) => {
    const block = `data "jumphost_iap" "target" {
      port       = ${target}
      local_port = ${port}
      gcp_iap {
        ${attributes({ ...PLACE, relay_url: relayUrl })}
      }
    }
    resource "terraform_data" "change" {}`;
    const workspace = await createWorkspace(block, {
      providers: [],
      env: { ...env, TF_LOG_PROVIDER: 'debug' },
    });
    let apply: HeldApply | undefined;
    return {
      async start() {
        apply = await holdAtPrompt(workspace);
        return Number(/Answered ReadDataSource in (\d+) ms/.exec(apply.terraform.stderr)?.[1]);
      },
      stop: async () => apply?.decline().then(() => workspace.nothingLeft()),
    };
  };

  const measure = async (
    count: number,
    ours: Contender,
    target: number,
    figureOf: (port: number, startedAt: number) => Promise<number>,
  ): Promise<[number[], number[]]> => {
    const on = (contender: Contender) => async (): Promise<number> => {
      const port = await freePort();
      const tunnel = await contender(port, target);
      const before = performance.now();
      const took = await tunnel.start();
      const startedAt = typeof took === 'number' ? performance.now() - took : before;
      return figureOf(port, startedAt).finally(() => tunnel.stop().then(() => google.relay.endSessions()));
    };
    const found = await interleave(rounds ?? count, { ours: on(ours), theirs: on(theirs) });
    return [found.ours, found.theirs];
  };
  const readiness = (port: number, startedAt: number): Promise<number> => carry(port, 1, startedAt);
  const inPlan = await measure(11, byPlan, checked, readiness);
  const ready = await measure(11, byPlugin, checked, readiness);
  const launched = await measure(11, byCommand, checked, readiness);
  const up = await measure(
    5,
    byPlugin,
    checked,
    async (port) => UPLOAD_MIB / ((await carry(port, UPLOAD_MIB * MIB)) / 1000),
  );
  const down = await measure(5, byPlugin, targets.source, (port) => download(port, DOWNLOAD_MS));
  return [
    ["IAP: Terraform's call to first answer, in a plan", ...comparison(...inPlan, 'ms', OTHER)],
    ["IAP: the same with no spare, as in a saved plan's apply", ...comparison(...ready, 'ms', OTHER)],
    ['IAP: launch of `jumphost open` to first answer', ...comparison(...launched, 'ms', OTHER)],
    ['IAP: upload', ...comparison(...up, 'MiB/s', OTHER)],
    ['IAP: download', ...comparison(...down, 'MiB/s', OTHER)],
  ];
}
