// Sessions under faults, dialled in this process.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { Attempt } from '../../../src/dial/attempt.ts';
import { LIMITS } from '../../../src/model/limits.ts';
import { INSTANCE, sessionsEnded, startAws } from '../../support/aws.ts';
import { connectThrough, dialerFor } from '../../support/dialling.ts';
import { freePort, onCleanUp, startEchoTarget, startTcpTarget, waitFor } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const OTHER = 'i-1123456789abcdef0';
let echo;

beforeAll(async () => {
  echo = { host: 'localhost', port: (await startEchoTarget()).port };
});

async function rig(awsSettings = {}, block = {}, settings = {}, env = (aws) => aws.env) {
  const aws = await startAws(awsSettings);
  const written = { ...settings, aws_ssm: { instance_id: INSTANCE, ...block } };
  const dialer = await dialerFor(written, machineWith({}, env(aws)), { lastLeg: 'aws-ssm' });
  const link = await dialer.dial();
  const open = (target = echo, signal?) => connectThrough(link, target, signal);
  const check = (target) =>
    Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, (attempt) => link.check(target, attempt));
  const calls = async (action) => (await aws.state()).Calls.filter(({ Action }) => Action === action);
  return { aws, link, open, check, calls, ...dialer };
}

async function echoes(stream, bytes = 100) {
  const sent = randomBytes(bytes);
  const chunks = [];
  let left = bytes;
  stream.write(sent);
  for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
    chunks.push(chunk);
    if ((left -= chunk.length) <= 0) break;
  }
  return Buffer.concat(chunks).equals(sent);
}

describe('no byte is lost', () => {
  test.each([
    ['drops', { DropEvery: 61 }],
    ['drops, by an agent that acknowledges nothing twice', { DropEvery: 61, AgentVersion: '3.2.985.0' }],
    ['duplicates and reordering', { DuplicateEvery: 3, DelayEvery: 7 }],
    ['pauses', { PauseEvery: 200 }],
    ["the agent's not-ready window", { NotReadyMs: 1500 }],
  ])('with %s', async (_, faults) => {
    const { aws, open } = await rig(faults);

    const results = await Promise.all([300_000, 1, 50_000].map(async (bytes) => echoes(await open(), bytes)));

    expect(results).toEqual([true, true, true]);
    expect(await aws.state()).toMatchObject({ Violations: [], Sessions: [{ Streams: 3 }] });
  });

  test('when AWS closes the WebSocket in the middle of a transfer, and the message rate holds', async () => {
    const { aws, open, warnings } = await rig({ CloseEvery: 1501 });

    expect(await echoes(await open(), 2_000_000)).toBe(true);

    const { Sessions, Violations } = await aws.state();
    expect([Sessions.length, Violations, warnings]).toEqual([1, [], []]);
    expect(Sessions[0].Sockets).toBeGreaterThan(2);
    expect(Sessions[0].PeakRate).toBeLessThan(1000);
  });

  test('when the WebSocket goes silent', async () => {
    const { aws, open, calls } = await rig({}, {}, { keepalive_interval: '200ms' });
    const stream = await open();
    await echoes(stream);

    await aws.set({ DeafSocket: true });
    const answer = echoes(stream);
    await waitFor('a resume', async () => (await calls('ssm:ResumeSession')).length > 0);
    await aws.set({ DeafSocket: false });

    expect(await answer).toBe(true);
  });
});

test('a reader that stalls costs bounded memory, and makes way for others', async () => {
  const { port } = await startTcpTarget((socket) =>
    socket.once('data', (first) => {
      socket.write(String(first) === 'flood' ? Buffer.alloc(8 << 20) : first);
      socket.pipe(socket);
    }),
  );
  const target = { host: 'localhost', port };
  const { aws, open, warnings } = await rig();
  const [stalled, neighbour] = [await open(target), await open(target)];
  stalled.write('flood');
  await waitFor('the limit', () => stalled.readableLength > LIMITS.ssmUnreadBytes);

  expect(await echoes(await open(target))).toBe(true);
  expect((await aws.state()).Sessions).toHaveLength(2);

  let most = 0;
  await waitFor('the reset', () => ((most = Math.max(most, stalled.readableLength)), stalled.destroyed));
  expect(most).toBeLessThan(LIMITS.ssmUnreadBytes + 1024 * 1024);
  expect(await echoes(neighbour)).toBe(true);
  expect(warnings).toMatchObject([{ code: 'limit', cause: expect.stringContaining('stopped reading') }]);
});

test('a lone reader that stops and goes on loses nothing', async () => {
  const sent = randomBytes(LIMITS.ssmUnreadBytes + 500_000);
  const { port } = await startTcpTarget((socket) => socket.end(sent));
  const stream = await (await rig()).open({ host: 'localhost', port });
  await waitFor('the limit', () => stream.readableLength > LIMITS.ssmUnreadBytes);

  expect((await buffer(stream)).equals(sent)).toBe(true);
});

test('after a half-close the answer still comes, and one that may not be whole ends in a reset', async () => {
  const { port } = await startTcpTarget((socket) =>
    socket.once('data', (word) =>
      setTimeout(() => (String(word) === 'end' ? socket.end('whole') : socket.write('part')), 200),
    ),
  );
  const { open } = await rig();
  const ask = async (word) => text((await open({ host: 'localhost', port })).end(word));

  expect(await ask('end')).toBe('whole');
  await expect(ask('stay')).rejects.toThrow('Premature close');
});

test('a target that refuses fails the check, and resets a connection', async () => {
  const { open, check, warnings } = await rig();
  const closed = { host: 'localhost', port: await freePort() };

  await check(echo);
  expect(await refusal(check(closed))).toMatchObject({ code: 'target-unreachable', tunnelSetting: 'target' });
  await expect(text(await open(closed))).rejects.toThrow(`could not connect to localhost:${closed.port}`);
  expect(warnings).toMatchObject([{ code: 'target-unreachable' }]);
});

test('a booting instance and throttling are waited out, with one call at a time for all clients', async () => {
  const { aws, open, calls } = await rig({ Instances: { [INSTANCE]: { Booting: true } }, Throttle: 2 });
  const streams = Promise.all(Array.from({ length: 30 }, () => open()));
  const errors = async () => (await calls('ssm:StartSession')).map(({ Error }) => Error);
  await waitFor('two refusals', async () => (await errors()).length >= 4);

  await aws.set({ Instances: { [INSTANCE]: {} } });

  expect(await echoes((await streams)[29])).toBe(true);
  expect((await errors()).join()).toMatch(/^(ThrottlingException,){2}(TargetNotConnected,){2,9}$/);
});

test.each(['ssm:StartSession', 'ssmmessages:OpenDataChannel'])(
  'without %s it fails at once',
  async (action) => {
    const all = ['ssm:StartSession', 'ssmmessages:OpenDataChannel', 'ssm:TerminateSession'];
    const { aws, open, calls } = await rig({ Allowed: all.filter((other) => other !== action) });

    for (let client = 0; client < 3; client++) {
      expect(await refusal(open())).toMatchObject({
        code: 'aws-denied',
        remedy: expect.stringContaining(action),
      });
    }

    expect(await calls(action)).toHaveLength(1);
    await sessionsEnded(aws);
  },
);

test('a resume that is denied cuts the connections, and names the action', async () => {
  const { aws, open, warnings } = await rig();
  const stream = await open();
  await echoes(stream);

  await aws.set({ Allowed: ['ssm:TerminateSession'] });
  await aws.closeSockets();

  await expect(text(stream)).rejects.toThrow('ssm:ResumeSession');
  expect(warnings).toMatchObject([{ code: 'ssm-session' }]);
  await sessionsEnded(aws);
});

test('a session that AWS ended is replaced, on another instance with the tags if its own is gone', async () => {
  const Tags = { Role: 'bastion*' };
  const decoy = { 'i-0000000000000000a': { Tags: { Role: 'bastion-other' } } };
  const { aws, open, warnings } = await rig(
    { Instances: { ...decoy, [INSTANCE]: { Tags }, [OTHER]: { Tags } } },
    { instance_id: null, instance_tags: Tags },
  );
  const stream = await open();
  await echoes(stream);

  await aws.set({ Instances: { ...decoy, [INSTANCE]: { Tags, Booting: true }, [OTHER]: { Tags } } });
  await Promise.all([once(stream, 'error'), aws.endSessions()]);

  expect(await echoes(await open())).toBe(true);
  expect((await aws.state()).Sessions.map(({ Target }) => Target)).toEqual([INSTANCE, OTHER]);
  expect(warnings[0].cause).toContain('terminated by an administrator');
});

describe("when the target's name moves", () => {
  const DB = { host: 'db.internal', port: 5432 };
  const leadingTo = ({ port }) => ({
    Instances: { [INSTANCE]: { Hosts: [DB.host], Ports: { 5432: port } } },
  });
  const serverNamed = (name) => startTcpTarget((socket) => socket.on('data', () => socket.write(name)));
  const nameBehind = async (stream) => (stream.write('?'), String(await once(stream, 'data')));
  const letPass = (seconds) => {
    const now = Date.now;
    const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + 1000 * seconds);
    onCleanUp(() => clock.mockRestore());
  };

  test('new connections follow it after 30 s, and the old session ends with its last connection', async () => {
    const { aws, open, warnings } = await rig(leadingTo(await serverNamed('old')));
    const early = await open(DB);
    await aws.set(leadingTo(await serverNamed('new')));

    letPass(31);

    expect([await nameBehind(await open(DB)), await nameBehind(early)]).toEqual(['new', 'old']);
    early.destroy();
    await waitFor('the old session to end', async () => (await aws.state()).Sessions[0].EndedBy);
    expect([(await aws.state()).Sessions.length, warnings]).toEqual([2, []]);
  });

  test('they follow it after 5 s if the old address refuses', async () => {
    const { aws, open } = await rig(leadingTo({ port: await freePort() }));
    await expect(text(await open(DB))).rejects.toThrow('could not connect');
    await aws.set(leadingTo(await serverNamed('new')));

    letPass(6);

    expect(await nameBehind(await open(DB))).toBe('new');
  });

  test('the old session serves on if no new one can be started', async () => {
    const { aws, open } = await rig(leadingTo(await serverNamed('old')));
    await open(DB);
    await aws.set({ Allowed: ['ssm:TerminateSession'] });

    letPass(31);

    expect(await nameBehind(await open(DB))).toBe('old');
  });
});

test('while the agent resends what a dead WebSocket lost, new connections get another session', async () => {
  const target = await startTcpTarget((socket) =>
    socket.once('data', (first) => socket.write(String(first) === 'flood' ? Buffer.alloc(2 << 20) : first)),
  );
  const { aws, open, warnings } = await rig();
  const forwarded = async () => (await aws.state()).Sessions[0].Forwarded;
  const download = await open({ host: 'localhost', port: target.port });
  download.write('flood');
  await once(download.resume(), 'data');
  await aws.set({ DeafSocket: true });
  const before = await forwarded();
  await waitFor('600 messages to be lost', async () => (await forwarded()) > before + 600);

  await aws.set({ DeafSocket: false });
  await aws.closeSockets();
  await waitFor('the resume', async () => (await aws.state()).Sessions[0].Sockets > 1);

  expect(await echoes(await open({ host: 'localhost', port: target.port }))).toBe(true);
  expect((await aws.state()).Sessions).toMatchObject([{ EndedBy: '' }, { Streams: 1 }]);
  expect([download.destroyed, warnings]).toEqual([false, []]);
});

test('a name that does not exist is blamed on the target, and costs one session for many tries', async () => {
  const { aws, check } = await rig();

  for (let round = 0; round < 5; round++) {
    expect(await refusal(check({ host: 'typo.internal', port: 5432 }))).toMatchObject({
      code: 'target-unreachable',
      cause: expect.stringContaining('no address for typo.internal:5432'),
    });
  }

  expect((await aws.state()).Sessions).toHaveLength(1);
});

test('a document of the account may fix the host and the port', async () => {
  const Documents = { fixed: { Host: 'db.internal', Port: String(echo.port) } };
  const { aws, open } = await rig(
    { Documents, Instances: { [INSTANCE]: { Hosts: ['db.internal'] } } },
    { document: 'fixed', reason: 'ticket 7' },
  );

  expect(await echoes(await open({ ...echo, host: 'db.internal' }))).toBe(true);
  expect((await aws.state()).Sessions).toMatchObject([{ Document: 'fixed', Reason: 'ticket 7' }]);
});

test.each([
  ['leads to other.internal:5432', { Documents: { own: { Host: 'other.internal' } } }, 'own'],
  ['leads to db.internal:3306', { Documents: { own: { Port: '3306' } } }, 'own'],
  ['does not forward a local port', { Documents: { own: { Shell: true } } }, 'own'],
  ['asks for KMSEncryption', { Kms: true }],
  ['version is 3.1.1004.0', { AgentVersion: '3.1.1004.0' }],
  ['has a wrong digest', { WrongDigests: true }],
  ['Max payload size exceeded', { Oversized: true }],
])('a session is refused and terminated: %s', async (cause, settings, document = null) => {
  const { aws, open } = await rig(settings, { document });

  const problem = await refusal(open({ host: 'db.internal', port: 5432 }));

  expect(problem).toMatchObject({ code: 'ssm-session', cause: expect.stringContaining(cause) });
  expect(await sessionsEnded(aws)).toMatchObject([{ Streams: 0 }]);
});

test('closing terminates a session that was still being started', async () => {
  const { aws, link, open } = await rig();

  const opening = refusal(open());
  await setImmediate();
  await link.close();

  await opening;
  expect((await aws.state()).Sessions).toMatchObject([{ EndedBy: 'call' }]);
});

test('the calls and the WebSocket go through HTTPS_PROXY', async () => {
  const env = (aws) => ({ ...aws.env, AWS_ENDPOINT_URL_SSM: 'https://ssm.aws.test', HTTPS_PROXY: aws.url });
  const { aws, open } = await rig({}, {}, {}, env);

  expect(await echoes(await open())).toBe(true);
  expect((await aws.state()).Proxied).toEqual(['ssm.aws.test:443', 'ssm.aws.test:443']);
});

test('an endpoint whose certificate is not trusted gets no request', async () => {
  const { aws, open } = await rig({}, {}, {}, ({ env }) => ({ ...env, AWS_CA_BUNDLE: '' }));

  expect(await refusal(open())).toMatchObject({ code: 'aws-unreachable', transient: false });
  expect((await aws.state()).Calls).toEqual([]);
});
