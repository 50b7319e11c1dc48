// The leg itself, in this process, against the stand-in.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { Attempt } from '../../../src/dial/attempt.ts';
import { problemOf } from '../../../src/model/problem.ts';
import { identityOf } from '../../../src/model/route.ts';
import { UNKNOWN } from '../../../src/model/schema.ts';
import { recordOf, settingsFromRecord } from '../../../src/provider/resume/record.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { connectThrough, dialerFor, echoThrough } from '../../support/dialling.ts';
import {
  FEDERATED,
  federatedFile,
  GROUP,
  KEY_ACCOUNT,
  KEY_FILE,
  NETWORK,
  PERSON,
  PLACE,
  PROJECT,
  REGION,
  RUNNER_TOKEN,
  startGoogle,
  startInstanceSshd,
  SUBJECT_TOKEN,
  USER_FILE,
  VM_ACCOUNT,
  ZONE,
} from '../../support/google.ts';
import { freePort, generateKey, startEchoTarget, startTcpTarget, waitFor } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const ADMIN = `admin@${PROJECT}.iam.gserviceaccount.com`;
const AS_ADMIN = `https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${ADMIN}:generateAccessToken`;
const ADC = '.config/gcloud/application_default_credentials.json';
const IN_GROUP = { instance: null, region: REGION, network: NETWORK, dest_group: GROUP };
const json = JSON.stringify;

let google, world, relay, echo;

beforeEach(async () => {
  [google, echo] = await Promise.all([startGoogle(), startEchoTarget()]);
  ({ world, relay } = google);
});

afterEach(() => expect(world.violations).toEqual([]));

async function dial(block = {}, { env = google.keyEnv, files = {}, lastLeg = 'gcp-iap', ...settings } = {}) {
  const machine = machineWith(files, { ...google.env, ...env });
  return (await dialerFor({ gcp_iap: { ...PLACE, ...block }, ...settings }, machine, { lastLeg })).dial();
}

async function ping(link, host = 'localhost', port = echo.port) {
  const stream = await connectThrough(await link, { host, port });
  stream.write('ping');
  const [answer] = await once(stream, 'data');
  stream.destroy();
  return String(answer);
}

const lastCaller = () => world.calls.at(-1).split(' ')[0];
const callsTo = (part) => world.calls.filter((call) => call.includes(part));

describe('credentials', () => {
  const github = {
    url: 'https://runner.googleapis.com/runner',
    headers: { Authorization: `Bearer ${RUNNER_TOKEN}` },
    format: { type: 'json', subject_token_field_name: 'value' },
  };

  test.each([
    ['a key as text', KEY_ACCOUNT, { credentials: json(KEY_FILE) }],
    [
      'a key that PowerShell saved, by a relative path',
      KEY_ACCOUNT,
      { credentials: 'key' },
      {},
      { key: Buffer.from(`\ufeff${json(KEY_FILE, null, 2).replaceAll('\n', '\r\n')}`, 'utf16le') },
    ],
    [
      'the block, before a token in the environment',
      PERSON,
      { credentials: json(USER_FILE) },
      { GOOGLE_OAUTH_ACCESS_TOKEN: 'old' },
    ],
    [
      'GOOGLE_CREDENTIALS, before application defaults',
      PERSON,
      {},
      { GOOGLE_CREDENTIALS: json(USER_FILE), GOOGLE_APPLICATION_CREDENTIALS: 'key.json' },
      { 'key.json': json(KEY_FILE) },
    ],
    [
      "GOOGLE_APPLICATION_CREDENTIALS, before gcloud's file",
      KEY_ACCOUNT,
      {},
      { GOOGLE_APPLICATION_CREDENTIALS: '~/key.json' },
      { 'key.json': json(KEY_FILE), [ADC]: json(USER_FILE) },
    ],
    ["gcloud's file, before the metadata server", PERSON, {}, {}, { [ADC]: json(USER_FILE) }],
    ['the metadata server', VM_ACCOUNT],
    ["GitHub's workload identity", FEDERATED, { credentials: json(federatedFile(github)) }],
    [
      'workload identity from a relative file, as a service account',
      ADMIN,
      { credentials: json(federatedFile({ file: 'jwt' }, { service_account_impersonation_url: AS_ADMIN })) },
      {},
      { jwt: SUBJECT_TOKEN },
    ],
    [
      "a workforce user's login",
      PERSON,
      {
        credentials: json({
          ...USER_FILE,
          type: 'external_account_authorized_user',
          token_url: 'https://sts.googleapis.com/v1/oauthtoken',
        }),
      },
    ],
    [
      'an impersonated login',
      ADMIN,
      {},
      {},
      {
        [ADC]: json({
          type: 'impersonated_service_account',
          source_credentials: USER_FILE,
          service_account_impersonation_url: AS_ADMIN,
        }),
      },
    ],
    [
      'impersonation with delegates',
      ADMIN,
      { impersonate_service_account_delegates: [KEY_ACCOUNT] },
      { GOOGLE_IMPERSONATE_SERVICE_ACCOUNT: ADMIN },
    ],
  ])('%s', async (_, caller, block = {}, env = {}, files = {}) => {
    world.isOnVm = true;

    expect(await ping(dial(block, { env, files }))).toBe('ping');
    expect(lastCaller()).toBe(caller);
  });

  test("a program that gives the subject token gets the run's variables", async () => {
    const answer = {
      version: 1,
      success: true,
      token_type: 'urn:ietf:params:oauth:token-type:jwt',
      id_token: '%s',
    };
    const program = join(
      machineWith({ token: `#!/bin/sh\nprintf '${json(answer)}' "$TEST_SUBJECT"` }).home,
      'token',
    );
    chmodSync(program, 0o700);
    const env = { GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES: '1', TEST_SUBJECT: SUBJECT_TOKEN };
    const before = { ...process.env };

    await ping(
      dial({ credentials: json(federatedFile({ executable: { command: program } })) }, { env }),
    ).finally(() => (process.env = before));

    expect(lastCaller()).toBe(FEDERATED);
  });

  test('a token is renewed before it expires, and when Google no longer takes it', async () => {
    world.tokenSeconds = 2;
    const link = await dial();
    world.tokenSeconds = 3600;
    await waitFor('a second token', async () => (await ping(link)) && world.tokens.size === 2);
    expect(callsTo('- GET')).toEqual([]);

    world.tokens.clear();
    expect(await Promise.all([ping(link), ping(link)])).toEqual(['ping', 'ping']);
    expect(world.tokens.size).toBe(1);
  });

  test.each([
    [{}, /no application default login.*gcloud auth login/],
    [{ credentials: 'absent.json' }, /absent.json\) cannot be read/],
    [{ credentials: btoa(json({ type: 'the-secret' })) }, /^credentials is neither the JSON/],
    [
      { credentials: '{"type": "service_account", "private_key": "the-secret' },
      /^credentials is neither the JSON/,
    ],
    [{ credentials: json({ ...KEY_FILE, private_key: 'the-secret' }) }, /cannot be used/],
    [{ credentials: json({ type: 'other' }) }, /"type" is not one/],
    [
      { credentials: json({ ...USER_FILE, refresh_token: '1//the-secret' }) },
      /oauth2.googleapis.com refused.*invalid_grant/,
    ],
    [{ access_token: 'Bearer the-secret' }, /not an access token/],
    [{ access_token: 'the-secret' }, /did not accept the credentials from access_token/],
    [{ access_token: 'the-secret', impersonate_service_account: ADMIN }, /cannot act as admin@/],
  ])('bad ones are named, and not quoted: %j', async (block, cause) => {
    const problem = await refusal(ping(dial(block, { env: {} })));

    expect(problem).toMatchObject({
      code: 'google-credentials',
      cause: expect.stringMatching(cause),
      transient: false,
    });
    expect(json(problem)).not.toContain('the-secret');
  });

  test('a bare token is proved even if the target is left alone', async () => {
    const link = await dial({ access_token: 'expired' });
    const prepare = (attempt) => link.prepare({ host: 'localhost', port: 1 }, attempt);

    expect(
      await refusal(Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, prepare)),
    ).toMatchObject({ code: 'google-credentials' });
  });
});

describe('settings', () => {
  test('the variables give the place, and an id wins over them', async () => {
    const env = {
      ...google.keyEnv,
      CLOUDSDK_CORE_PROJECT: PROJECT,
      GOOGLE_ZONE: ZONE,
      CLOUDSDK_CORE_REQUEST_REASON: 'ticket 7',
    };
    await ping(dial({ project: null, zone: null }, { env }));
    expect(relay.last).toMatchObject({
      query: PLACE,
      headers: { host: 'tunnel.cloudproxy.app', 'x-goog-request-reason': 'ticket 7' },
    });

    const instance = `projects/${PROJECT}/zones/${ZONE}/instances/bastion`;
    expect(
      await ping(dial({ project: null, zone: null, instance }, { env: { ...env, GOOGLE_PROJECT: 'other' } })),
    ).toBe('ping');
  });

  test('a project or zone from the variables goes into the choice of port', async () => {
    const identityWith = async (GOOGLE_PROJECT, GOOGLE_ZONE) => {
      const machine = machineWith({}, { ...google.env, GOOGLE_PROJECT, GOOGLE_ZONE });
      return identityOf(await resolveRoute({ gcp_iap: { instance: 'bastion' } }, 'bastion', machine));
    };

    const identities = await Promise.all([
      identityWith('prod', ZONE),
      identityWith('staging', ZONE),
      identityWith('prod', 'us-east1-b'),
    ]);

    expect(new Set(identities).size).toBe(3);
  });

  test('a recorded route never falls back on the credentials of the machine', () => {
    const record = recordOf({ gcp_iap: { ...PLACE, credentials: json(KEY_FILE) } });

    expect(settingsFromRecord(record, { gcp_iap: { credentials: UNKNOWN } })).toBeUndefined();
  });

  test('relay_url and a universe move the relay', async () => {
    const access_token = world.issueToken(PERSON);
    await ping(dial({ access_token, relay_url: `wss://localhost:${google.port}` }));
    expect(google.wire.accepted).toBe(0);

    await ping(dial({ access_token, universe_domain: 'universe.test' }));
    expect(relay.last.headers.host).toBe('tunnel-cloudproxy.universe.test');
  });

  test('a certificate that is not trusted gets no credentials', async () => {
    const problem = await refusal(dial({}, { env: { ...google.keyEnv, SSL_CERT_FILE: '' } }));

    expect(problem).toMatchObject({
      code: 'google-unreachable',
      cause: expect.stringMatching(/not trusted/),
      transient: false,
    });
    expect(world.calls).toEqual([]);
  });

  test.each([
    [{ project: null }, /has no project/],
    [{ instance: null }, /names no machine/],
    [{ dest_group: GROUP }, /Both `dest_group` and `instance`/],
    [{ ...IN_GROUP, network: null }, /no `network`/],
    [{ instance: `projects/other/zones/${ZONE}/instances/bastion` }, /another project/],
  ])('%j is refused', async (block, cause) => {
    expect(await refusal(dial(block))).toMatchObject({
      code: 'invalid-setting',
      cause: expect.stringMatching(cause),
    });
  });

  test.each([
    [{}, ['gcp-iap', 'ssh', 'kubernetes']],
    [IN_GROUP, ['gcp-iap', 'kubernetes']],
  ])('Kubernetes stands on %j', async (block, kinds) => {
    const settings = {
      gcp_iap: { ...PLACE, ...block },
      kubernetes: { host: 'https://10.0.0.2', token: 'any' },
    };

    const { paths } = await resolveRoute(settings, 'bastion', machineWith({}, google.env), {
      lastLeg: 'kubernetes',
    });

    expect(paths[0].map(({ kind }) => kind)).toEqual(kinds);
  });

  test('another host never leads to the instance, but a destination group reaches it', async () => {
    expect((await refusal(ping(dial(), 'db.internal'))).remedy).toContain('jumphost_ssh');
    expect(echo.connections()).toBe(0);

    expect(await ping(dial(IN_GROUP), 'db.internal')).toBe('ping');
    expect((await refusal(ping(dial(IN_GROUP), 'other.internal'))).remedy).toContain(
      'group lists other.internal',
    );
    expect((await refusal(ping(dial(IN_GROUP)))).cause).toContain('names no host');
  });
});

test.each([
  [
    'a missing role',
    () => (world.denied = ['iap.tunnel']),
    'google-denied',
    /roles\/iap.tunnelResourceAccessor/,
    false,
  ],
  [
    'a closed port',
    async () => (world.instance.ports[echo.port] = await freePort()),
    'target-unreachable',
    /35.235.240.0\/20/,
    true,
  ],
  [
    'a stopped instance',
    () => (world.instance.status = 'TERMINATED'),
    'google-instance',
    /TERMINATED. Start it/,
    true,
  ],
  [
    'a missing instance',
    () => world.instances.clear(),
    'google-instance',
    /not found. Check `project`/,
    true,
  ],
  ['a wrong zone', () => (relay.refusals = [404]), 'google-instance', /`zone`/, true],
  [
    'a proxy that forbids WebSockets',
    () => (relay.refusals = [403]),
    'google-unreachable',
    /allow WebSockets/,
    false,
  ],
  ['throttling', () => (relay.refusals = [429, 429, 429]), 'google-refused', /Try again/, true],
])('%s has its cause and remedy', async (_, arrange, code, words, transient) => {
  await arrange();

  const problem = await refusal(ping(dial()));

  expect(problem).toMatchObject({ code, transient });
  expect(`${problem.cause} ${problem.remedy}`).toMatch(words);
});

describe('a connection', () => {
  const open = async (port, settings) =>
    connectThrough(await dial({}, settings), { host: 'localhost', port });

  test('loses and repeats no byte, however its WebSocket is cut', async () => {
    relay.sendsUnknownTags = true;
    const stream = await open(echo.port, { keepalive_interval: '250ms' });
    const cuts = [
      () => google.wire.reset(),
      () => google.wire.end(),
      () => google.wire.freeze(),
      () => google.wire.corrupt(),
      () => (world.tokens.clear(), relay.closeSockets(4004)),
      () => ((relay.refusals = [503, 4002]), relay.closeSockets(4000)),
    ];
    const sent = randomBytes(cuts.length * 3_000_000);
    const chunks = [];
    let received = 0;
    stream.on('data', (chunk) => (chunks.push(chunk), (received += chunk.length)));

    for (const [index, cut] of cuts.entries()) {
      const resumes = relay.resumes;
      stream.write(sent.subarray(index * 3_000_000, (index + 1) * 3_000_000));
      await once(stream, 'data');
      cut();
      await waitFor(
        'the echo',
        () => stream.errored ?? (received >= (index + 1) * 3_000_000 && relay.resumes > resumes),
      );
    }

    expect(stream.errored).toBeNull();
    expect(Buffer.concat(chunks).equals(sent)).toBe(true);
  });

  test('goes on after a resume that acknowledges a whole window at once', async () => {
    const stream = await open(echo.port);
    relay.ackUnit = Number.MAX_SAFE_INTEGER;
    const sent = randomBytes(5_000_000);
    let received = 0;
    stream.on('data', (chunk) => (received += chunk.length));
    stream.write(sent);
    await waitFor('the echo', () => received === sent.length);
    stream.write('more');

    relay.closeSockets();
    relay.ackUnit = 1;

    await waitFor('the rest', () => received === sent.length + 'more'.length);
    expect(relay.resumes).toBe(1);
  });

  test('is opened by another try after a passing fault', async () => {
    relay.refusals = [503, 4000];

    expect(await ping(dial())).toBe('ping');
  });

  test('is resumed by a second try if the first gets no answer, and is not ended by a late one', async () => {
    const stream = await open(echo.port, { connect_timeout: '4s' });
    const echoOf = (message) => (
      stream.write(message),
      waitFor('the echo', () => stream.destroyed || stream.read()).then(String)
    );
    await echoOf('first');
    const late = Promise.withResolvers();
    relay.heldResume = late.promise;

    relay.closeSockets();
    await waitFor('the second try', () => relay.resumes === 1);
    late.resolve();

    await waitFor(
      'the late answer to be dealt with',
      () => stream.destroyed || stream.readableEnded || relay.resumes >= 2,
    );
    expect(await echoOf('second')).toBe('second');
  });

  test('delivers its last bytes through a cut while it closes', async () => {
    const arrived = Promise.withResolvers();
    const stream = await open((await startTcpTarget((socket) => arrived.resolve(buffer(socket)))).port);
    const sent = randomBytes(100_000);
    stream.write(sent.subarray(0, 1));
    await waitFor('the first byte to arrive', () => stream.undelivered === 0);
    google.wire.freeze();
    await once(stream.end(sent.subarray(1)), 'finish');
    stream.destroy();

    google.wire.reset();

    await once(stream, 'close');
    expect((await arrived.promise).equals(sent)).toBe(true);
  });

  test('gets the answer after its half-close, and needs no acknowledgement of its last bytes', async () => {
    relay.ackUnit = 1000;
    const finished = Promise.withResolvers();
    const stream = await open(
      (await startTcpTarget((socket) => finished.promise.then(() => socket.resume().end('late')))).port,
    );

    stream.end('question');
    await waitFor('the question to arrive', () => stream.writableFinished && stream.undelivered === 0);
    finished.resolve();

    expect(await text(stream)).toBe('late');
  });

  test.each([
    [
      'the relay stays away',
      () => (google.wire.admit('reset'), google.wire.reset()),
      /did not resume the connection in time/,
    ],
    [
      'the role is taken away',
      () => ((world.denied = ['iap.tunnel']), relay.closeSockets()),
      /refused to resume.*4033/,
    ],
    [
      'the relay acknowledges what was never sent',
      () => [...relay.sessions.values()][0].socket.send(Buffer.from('00070000000000000009', 'hex')),
      /breaks its protocol/,
    ],
  ])('fails, and does not end, if %s', async (_, fault, cause) => {
    const stream = await open(echo.port, { connect_timeout: '2s' });

    fault();

    expect((await text(stream).catch(problemOf)).cause).toMatch(cause);
  });
});

describe('SSH', () => {
  let sshd;
  const dialSsh = (block, options) => dial({ os_login: true, ...block }, { lastLeg: 'ssh', ...options });
  beforeEach(async () => void (sshd = await startInstanceSshd(google)));

  test('os_login imports one short-lived key for several dials, and asks whose token it has', async () => {
    const machine = machineWith(
      { '.ssh/config': 'User somebody-else' },
      { ...google.env, GOOGLE_OAUTH_ACCESS_TOKEN: world.issueToken(PERSON) },
    );
    const dialer = await dialerFor({ gcp_iap: { ...PLACE, os_login: true } }, machine);

    expect([await echoThrough(await dialer.dial()), await echoThrough(await dialer.dial())]).toEqual([
      'ping',
      'ping',
    ]);
    expect(google.apis.imported).toEqual([expect.objectContaining({ caller: PERSON })]);
    expect(google.apis.imported[0].expiresAt).toBeLessThan(Date.now() + 15 * 60_000);
    expect(dialer.warnings).toEqual([]);
  });

  test('os_login uses a certificate where the instance demands one, and for a federated caller', async () => {
    const federated = { access_token: world.issueToken(FEDERATED) };
    expect((await refusal(dialSsh(federated))).bastionSetting).toEqual(['gcp_iap', 'account']);
    expect(await echoThrough(await dialSsh({ ...federated, account: FEDERATED }))).toBe('ping');
    world.instance.metadata = { 'enable-oslogin-certificates': 'true' };
    expect(await echoThrough(await dialSsh())).toBe('ping');

    expect(google.apis.imported).toEqual([]);
    expect(sshd.log()).toContain(`ID ${KEY_ACCOUNT}`);
  });

  test("os_login's refusals name what to change", async () => {
    expect((await refusal(dialSsh({}, { username: 'me' }))).cause).toContain('the cloud picks the user');
    google.apis.onImport = () => undefined;
    expect(await refusal(dialSsh())).toMatchObject({
      code: 'login-refused',
      remedy: expect.stringContaining('roles/compute.osLogin'),
    });
    world.denied = ['oslogin'];
    expect(await refusal(dialSsh())).toMatchObject({
      code: 'google-denied',
      remedy: expect.stringContaining('OS Login API'),
    });
    world.instance.metadata = { 'enable-oslogin': 'FALSE' };
    expect((await refusal(dialSsh())).cause).toContain('OS Login is off');
  });

  test('published host keys are demanded, whatever known_hosts says, and only host_key wins', async () => {
    world.instance.hostKeys = ['ssh-rsa garbage', (await generateKey()).publicKey];
    const files = { '.ssh/known_hosts': `* ${sshd.hostKey.publicKey}\n` };

    expect(await refusal(dialSsh({}, { files }))).toMatchObject({
      code: 'host-key-changed',
      cause: expect.stringContaining('guest attributes of bastion'),
    });
    expect(sshd.logins()).toBe(0);
    expect(await echoThrough(await dialSsh({}, { host_key: sshd.hostKey.publicKey }))).toBe('ping');
  });

  test('published keys that may not be read are not passed over, unless the user says what to trust', async () => {
    world.denied = ['compute.instances.getGuestAttributes'];
    const files = { '.ssh/known_hosts': `* ${sshd.hostKey.publicKey}\n` };

    expect(await refusal(dialSsh())).toMatchObject({
      code: 'google-denied',
      remedy: expect.stringMatching(/compute.instances.getGuestAttributes.*host_key/),
    });
    expect(sshd.logins()).toBe(0);
    for (const trust of [{ host_key: sshd.hostKey.publicKey }, { files }]) await dialSsh({}, trust);
    expect(sshd.logins()).toBe(2);
  });

  test.each([
    ['publishes no keys', () => (world.instance.hostKeys = []), 'compute.4242424242424242424'],
    [
      'may not be looked up',
      () =>
        (world.denied = [
          'compute.instances.get',
          'compute.projects.get',
          'compute.instances.getGuestAttributes',
        ]),
      `bastion.${ZONE}.${PROJECT}`,
    ],
  ])('an instance that %s is trusted with a warning, under a name of its own', async (_, arrange, name) => {
    arrange();
    const { username, private_key_file } = sshd.settings;
    const dialer = await dialerFor(
      { gcp_iap: PLACE, username, private_key_file },
      machineWith({}, google.keyEnv),
    );

    expect(await echoThrough(await dialer.dial())).toBe('ping');
    expect(dialer.warnings).toMatchObject([
      { code: 'host-key-accepted', cause: expect.stringContaining(name) },
    ]);
  });

  test('runs to a host of a destination group', async () => {
    const link = await dial(IN_GROUP, { lastLeg: 'ssh', ...sshd.settings, hostname: 'db.internal' });

    expect(await echoThrough(link)).toBe('ping');
    expect(relay.last.query.host).toBe('db.internal');
  });
});
