// Google's own programs pass through the stand-in, which is what makes it count.
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { connectThrough, dialerFor } from '../support/dialling.ts';
import { gcloudFor } from '../support/gcloud.ts';
import {
  FEDERATED,
  federatedFile,
  GROUP,
  INSTANCE,
  KEY_ACCOUNT,
  KEY_FILE,
  NETWORK,
  PERSON,
  PLACE,
  PROJECT,
  REGION,
  startGoogle,
  startInstanceSshd,
  SUBJECT_TOKEN,
  USER_FILE,
  VM_ACCOUNT,
  ZONE,
} from '../support/google.ts';
import {
  createWorkspace,
  freePort,
  generateKey,
  ROOT,
  scratchFolder,
  startEchoTarget,
  startTcpTarget,
} from '../support/index.ts';
import { machineWith, writeFiles } from '../support/machine.ts';
import { answerTransfer, transfer } from '../support/traffic.ts';

const ADMIN = `admin@${PROJECT}.iam.gserviceaccount.com`;
const TUNNEL = ['compute', 'start-iap-tunnel'];
const json = JSON.stringify;

let google;
beforeEach(async () => void (google = await startGoogle()));
afterEach(() => expect(google.world.violations).toEqual([]));

function federated() {
  const file = join(scratchFolder(), 'jwt');
  writeFileSync(file, SUBJECT_TOKEN);
  return federatedFile({ file });
}

async function echoes(child, message) {
  child.process.stdin.write(message);
  await child.until('the echo', () => child.stdout.endsWith(message));
}

describe('gcloud', () => {
  test('carries bytes both ways with a key, and asks the relay what the provider asks', async () => {
    const [gcloud, target, port] = await Promise.all([
      gcloudFor(google, KEY_FILE),
      startTcpTarget(answerTransfer),
      freePort(),
    ]);
    const child = gcloud(
      ...TUNNEL,
      INSTANCE,
      String(target.port),
      `--zone=${ZONE}`,
      `--local-host-port=127.0.0.1:${port}`,
    );
    await child.until('it listened', () => /Listening on port/.test(child.stderr + child.stdout));

    expect(await transfer(port, { seed: 1, up: 4_000_000, down: 0 })).toBe('complete');
    expect(await transfer(port, { seed: 2, up: 0, down: 4_000_000 })).toBe('complete');

    const request = ({ query, headers }) => [
      query,
      headers.host,
      headers.origin,
      headers['sec-websocket-protocol'],
    ];
    const theirs = request(google.relay.last);
    const dialer = await dialerFor({ gcp_iap: PLACE }, machineWith({}, google.keyEnv), {
      lastLeg: 'gcp-iap',
    });
    await connectThrough(await dialer.dial(), { host: 'localhost', port: target.port });
    expect(request(google.relay.last)).toEqual(theirs);
  });

  test('reaches a destination group with workload identity and impersonation, and resumes', async () => {
    const [gcloud, echo] = await Promise.all([gcloudFor(google, federated()), startEchoTarget()]);
    const group = [`--region=${REGION}`, `--network=${NETWORK}`, `--dest-group=${GROUP}`];
    const child = gcloud(
      ...TUNNEL,
      'db.internal',
      String(echo.port),
      ...group,
      '--listen-on-stdin',

      `--impersonate-service-account=${ADMIN}`,
    );
    await echoes(child, 'before');

    google.relay.closeSockets(4004);
    await echoes(child, 'after');

    expect(child.stdout).toBe('beforeafter');
    expect(google.world.calls.at(-1)).toBe(`${ADMIN} GET tunnel.cloudproxy.app/v4/reconnect`);
  });

  test.each([
    ['4033', () => (google.world.denied = ['iap.tunnel'])],
    ['4003', () => undefined],
    ['4047', () => (google.world.instance.status = 'TERMINATED')],
  ])('takes the close code %s for a refusal', async (code, arrange) => {
    arrange();
    const gcloud = await gcloudFor(google, google.world.issueToken(PERSON));

    const { stderr } = await gcloud(
      ...TUNNEL,
      INSTANCE,
      String(await freePort()),
      `--zone=${ZONE}`,
    ).succeeded([1]);

    expect(stderr).toContain(code);
  });

  test.each([
    ['a key', {}, /Accepted publickey .* ED25519 /],
    ['a certificate', { 'enable-oslogin-certificates': 'TRUE' }, /Accepted publickey .* ED25519-CERT /],
  ])('logs in with OS Login and %s, and with the published host keys', async (_, metadata, accepted) => {
    const [gcloud, sshd, key] = await Promise.all([
      gcloudFor(google, KEY_FILE),
      startInstanceSshd(google),
      generateKey(),
    ]);
    google.world.instance.metadata = metadata;
    const options = [
      `--zone=${ZONE}`,
      '--tunnel-through-iap',
      `--ssh-key-file=${key.file}`,
      '--strict-host-key-checking=yes',
      `--account=${KEY_ACCOUNT}`,
    ];

    const { stdout } = await gcloud(
      'compute',
      'ssh',
      `someone@${INSTANCE}`,
      ...options,
      '--command=whoami',
      '--ssh-flag=-F /dev/null',
    ).succeeded();

    expect(stdout.trim()).toBe(userInfo().username);
    expect(sshd.log()).toMatch(accepted);
  });
});

describe('hashicorp/google', () => {
  const ADC = '.config/gcloud/application_default_credentials.json';

  test('finds the same caller as the provider, in each set-up', async () => {
    const { world } = google;
    world.isOnVm = true;
    const [key, user, token] = [json(KEY_FILE), json(USER_FILE), world.issueToken('token@example.com')];
    const setUps = [
      [VM_ACCOUNT, {}, {}],
      [PERSON, {}, {}, { [ADC]: user }],
      [KEY_ACCOUNT, {}, { GOOGLE_APPLICATION_CREDENTIALS: 'key.json' }, { [ADC]: user }],
      [PERSON, {}, { GCLOUD_KEYFILE_JSON: user, GOOGLE_APPLICATION_CREDENTIALS: 'key.json' }],
      [KEY_ACCOUNT, {}, { GOOGLE_CLOUD_KEYFILE_JSON: 'key.json', GCLOUD_KEYFILE_JSON: user }],
      [FEDERATED, {}, { GOOGLE_CREDENTIALS: json(federated()), GOOGLE_CLOUD_KEYFILE_JSON: key }],
      ['token@example.com', {}, { GOOGLE_OAUTH_ACCESS_TOKEN: token, GOOGLE_CREDENTIALS: key }],
      [PERSON, { credentials: user }, { GOOGLE_OAUTH_ACCESS_TOKEN: token }],
      ['token@example.com', { access_token: token }, { GOOGLE_CREDENTIALS: key }],
      [ADMIN, {}, { GOOGLE_CREDENTIALS: key, GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: ADMIN }],
      [
        VM_ACCOUNT,
        {},
        { CLOUDSDK_CONFIG: 'elsewhere' },
        { 'elsewhere/application_default_credentials.json': user },
      ],
    ];
    const echo = await startEchoTarget();
    const found = [];
    for (const [, block, env, files = {}] of setUps) {
      const settings = Object.entries(block)
        .map(([name, value]) => `${name} = ${json(value)}`)
        .join('\n');
      const workspace = await createWorkspace(
        `provider "google" {\n${settings}\n}
        data "google_client_config" "me" {}
        output "token" { value = nonsensitive(data.google_client_config.me.access_token) }
        data "jumphost_iap" "echo" {
          port = ${echo.port}
          gcp_iap {\ninstance = "${INSTANCE}"\n${settings}\n}
        }`,
        { providers: ['google'], env: { ...google.env, GOOGLE_PROJECT: PROJECT, GOOGLE_ZONE: ZONE, ...env } },
      );
      for (const folder of [workspace.home, workspace.root])
        writeFiles(folder, { 'key.json': key, ...files });
      await workspace.apply();
      found.push(
        [`Bearer ${workspace.outputs().token}`, google.relay.last.headers.authorization].map((one) =>
          world.callerOf(one),
        ),
      );
    }

    expect(found).toEqual(setUps.map(([caller]) => [caller, caller]));
  });

  test('the example private-gke is valid', async () => {
    const workspace = await createWorkspace({}, { providers: ['google', 'kubernetes'], env: google.env });
    rmSync(join(workspace.root, 'versions.tf'));
    cpSync(join(ROOT, 'examples/private-gke'), workspace.root, {
      recursive: true,
      filter: (path) => !path.includes('/.terraform'),
    });

    expect(JSON.parse((await workspace.run(['validate', '-json'])).stdout)).toMatchObject({
      valid: true,
      diagnostics: [],
    });
  });
});
