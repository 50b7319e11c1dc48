// What every kind of leg promises. A new kind adds one row to RIGS.
import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { RouteDialer } from '../../../src/dial/dialer.ts';
import { LEG_KINDS, LEGS } from '../../../src/legs/kinds.ts';
import { problemOf } from '../../../src/model/problem.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { Relay } from '../../../src/sidecar/relay.ts';
import { connectThrough, echoThrough } from '../../support/dialling.ts';
import { onCleanUp, startSshd, startTcpTarget, waitFor } from '../../support/index.ts';
import { instanceConnectRig, ssmRig } from '../../support/legs/aws.ts';
import { azureBastionRig } from '../../support/legs/azure.ts';
import { commandRig, directRig, proxyRig, sshRig } from '../../support/legs/basic.ts';
import { iapRig } from '../../support/legs/google.ts';
import { kubernetesRig } from '../../support/legs/kubernetes.ts';
import { machineWith } from '../../support/machine.ts';
import { answerTransfer, arrivalOf, depositBytes } from '../../support/traffic.ts';

// prettier-ignore
const RIGS = {
  ssh: sshRig,
  proxy: proxyRig,
  command: commandRig,
  direct: directRig,
  'aws-ssm': ssmRig,
  'aws-instance-connect': instanceConnectRig,
  'gcp-iap': iapRig,
  'azure-bastion': azureBastionRig,
  kubernetes: kubernetesRig,
};

const MIB = 1024 * 1024;
const MOST_BUFFERED = 64 * MIB;

/** A server that does what `serve` says at the time, since a rig leads to one port. */
const farEnd = { serve: (socket) => void socket.pipe(socket), events: new EventEmitter() };
const echo = farEnd.serve;
let port, sshd;

beforeAll(async () => {
  sshd = await startSshd();
  ({ port } = await startTcpTarget((socket) => {
    farEnd.serve(socket);
    farEnd.events.emit('connection', socket);
  }));
});

beforeEach(() => void (farEnd.serve = echo));

async function dial(route, { factory = LEGS, signal = AbortSignal.timeout(60_000), said = [] } = {}) {
  const observer = { log: (line) => said.push(line), warn: (problem) => said.push(problem) };
  const link = await new RouteDialer(route, factory, observer).dial(signal);
  // A test may leave bytes on their way.
  onCleanUp(() => link.close().catch(() => undefined));
  return link;
}

/** Logs in to an sshd over the leg, whatever kind of target that takes. */
async function dialSshOver({ route, target, said }, signal?) {
  const { paths } = await resolveRoute(sshd.settings, 'bastion', machineWith());
  const adapter = { kind: 'adapter', name: 'adapter', isCarrier: true };
  const toTarget = async (below) => ({
    name: below.name,
    connect: (_, attempt) => below.connect(target, attempt),
    close: async () => undefined,
  });
  const factory = {
    secrets: (spec) => (spec === adapter ? [] : LEGS.secrets(spec)),
    load: async (spec, context) => (spec === adapter ? { establish: toTarget } : LEGS.load(spec, context)),
  };
  return dial({ ...route, paths: [[...route.paths[0], adapter, ...paths[0]]] }, { factory, signal, said });
}

async function roundTrip(stream, message) {
  const chunks = [];
  const gather = (chunk) => chunks.push(chunk);
  stream.on('data', gather).resume().write(message);
  await waitFor('the echo', () => Buffer.concat(chunks).length >= message.length);
  stream.off('data', gather);
  return Buffer.concat(chunks);
}

/** Connects a client to the stream, as a tunnel does. */
async function relayTo(stream) {
  const accepted = Promise.withResolvers();
  const client = connect((await startTcpTarget(accepted.resolve)).port, '127.0.0.1');
  return { client, relay: new Relay(await accepted.promise, stream, { sent: 0, received: 0 }) };
}

test('every kind of leg has a row', () => {
  expect(Object.keys(RIGS).toSorted()).toEqual(LEG_KINDS.map(({ name }) => name).toSorted());
});

describe.each(LEG_KINDS.map((kind) => [kind.name, kind]))('%s', (name, kind) => {
  let rig;
  const open = async () => connectThrough(await dial(rig.route), rig.target);
  const slowDown = (rates) => {
    rig.wire.throttle(rates);
    onCleanUp(() => rig.wire.throttle({}));
  };

  beforeAll(async () => {
    rig = await RIGS[name](port);
  });

  test('carries any bytes both ways, on several connections at once', async () => {
    expect(rig.route.paths[0].at(-1).kind).toBe(name);
    const link = await dial(rig.route);
    const messages = [randomBytes(200_000), randomBytes(3), Buffer.from('\n')];

    const echoes = await Promise.all(
      messages.map(async (message) => roundTrip(await connectThrough(link, rig.target), message)),
    );

    expect(echoes.map((bytes, index) => bytes.equals(messages[index]))).toEqual([true, true, true]);
  });

  test("ends cleanly after the target's last byte", async () => {
    farEnd.serve = (socket) => socket.once('data', () => socket.end('goodbye')).resume();
    const stream = await open();
    stream.write('hello');

    expect(await text(stream)).toBe('goodbye');
  });

  if (kind.supports.halfClose) {
    test('carries a half-close each way', async () => {
      farEnd.serve = (socket) => socket.resume().on('end', () => socket.end('a late answer'));
      expect(await text((await open()).end('question'))).toBe('a late answer');

      const heard = new Promise((resolve) => (farEnd.serve = (socket) => resolve(text(socket.end()))));
      const stream = await open();
      await once(stream.resume(), 'end');
      stream.end('a late question');
      expect(await heard).toBe('a late question');
    });
  }

  test('holds the sender back for a stalled reader, and serves others meanwhile', async () => {
    const link = await dial(rig.route);
    const other = await connectThrough(link, rig.target);
    await roundTrip(other, Buffer.from('ping'));
    let sent = 0;
    farEnd.serve = (socket) => {
      const flood = () => socket.write(Buffer.alloc(65_536), (error) => error || ((sent += 65_536), flood()));
      socket.once('data', flood);
    };
    const stalled = await connectThrough(link, rig.target);
    stalled.write('start');
    await waitFor('the flood to arrive', () => stalled.readableLength > 0);

    for (
      let quiet = 0;
      quiet < 5 && sent < MOST_BUFFERED && stalled.readableLength < (rig.sharedBytes ?? Infinity);
    ) {
      const before = sent;
      expect(String(await roundTrip(other, Buffer.from('ping')))).toBe('ping');
      quiet = sent === before ? quiet + 1 : 0;
    }

    expect(sent).toBeLessThan(MOST_BUFFERED);
    const wanted = stalled.readableLength + 200_000;
    let received = 0;
    stalled.on('data', (chunk) => (received += chunk.length)).resume();
    await waitFor('the flood to go on', () => received > wanted);
    stalled.destroy();
  });

  test('a client that closes first is no failure', async () => {
    const said = [];
    const link = await dial(rig.route, { said });
    const { client, relay } = await relayTo(await connectThrough(link, rig.target));
    await roundTrip(client, Buffer.from('ping'));

    client.destroy();

    expect(await relay.ended).toBeUndefined();
    await link.close();
    expect(said.filter((one) => typeof one !== 'string')).toEqual([]);
  });

  test('a client that writes and leaves is no failure', async () => {
    farEnd.serve = answerTransfer;
    const { client, relay } = await relayTo(await open());
    const arrived = arrivalOf(2);

    client.end(depositBytes({ seed: 2, up: 300_000 }), () => client.destroy());

    expect([await arrived, await relay.ended]).toEqual(['complete', undefined]);
  });

  test.each([
    ['link', { up: 1_000_000 }, {}],
    ['target', {}, { targetBytesPerSecond: 1_000_000 }],
  ])('closing first delivers what was written, to a slow %s', async (_, rates, target) => {
    farEnd.serve = answerTransfer;
    const link = await dial(rig.route);
    const stream = await connectThrough(link, rig.target);
    slowDown(rates);
    const arrived = arrivalOf(1);

    stream.end(depositBytes({ seed: 1, up: 800_000, ...target }));
    await link.close();

    expect(await arrived).toBe('complete');
  });

  test('closing gives up on a link that carries nothing, and says that bytes were lost', async () => {
    const link = await dial({ ...rig.route, connectTimeoutMs: 2000 });
    const stream = await connectThrough(link, rig.target);
    await roundTrip(stream, Buffer.from('ping'));
    rig.wire.stall();
    onCleanUp(() => rig.wire.reset());

    stream.end(Buffer.alloc(MOST_BUFFERED));

    expect(await link.close().catch(problemOf)).toMatchObject({ code: 'bytes-lost', lostBytes: true });
  });

  test('on a slow link, a new connection does not wait for the uploads before it', async () => {
    let uploaded = 0;
    farEnd.serve = (socket) =>
      socket.on('data', (chunk) =>
        String(chunk) === 'ping' ? socket.write(chunk) : (uploaded += chunk.length),
      );
    const link = await dial(rig.route);
    const uploads = await Promise.all([1, 2, 3].map(() => connectThrough(link, rig.target)));
    slowDown({ up: 500_000 });
    for (const upload of uploads) upload.on('error', () => undefined).write(Buffer.alloc(4 * MIB));
    await waitFor('the uploads to start', () => uploaded > 0);

    await roundTrip(await connectThrough(link, rig.target), Buffer.from('ping'));

    expect(uploaded).toBeLessThan(3 * MIB);
    for (const upload of uploads) upload.destroy();
  });

  test('carries SSH', async () => {
    farEnd.serve = (socket) => {
      const onward = connect(sshd.port, '127.0.0.1').on('error', () => socket.destroy());
      socket
        .on('close', () => onward.destroy())
        .pipe(onward)
        .pipe(socket);
    };

    expect(await echoThrough(await dialSshOver(rig))).toBe('ping');
  });

  test('a cancelled dial ends at once, and leaves nothing open', async () => {
    farEnd.serve = (socket) => socket.resume().on('end', () => socket.end());
    const cancel = new AbortController();
    const outcome = dialSshOver(rig, cancel.signal).catch(problemOf);
    const [socket] = await once(farEnd.events, 'connection');

    cancel.abort();

    expect(await outcome).toMatchObject({ code: 'cancelled' });
    await waitFor('the connection to close', () => socket.closed);
  });

  test('a failure has a cause and a remedy, and no secret', async () => {
    const { route, target = rig.target, secret } = rig.failing;
    const said = [];

    const problem = await dialSshOver({ route, target, said }).catch(problemOf);

    expect(problem).toMatchObject({
      cause: expect.stringMatching(/\w/),
      remedy: expect.stringMatching(/\w/),
    });
    expect(problem.code).not.toMatch(/internal|cancelled|handshake/);
    expect(JSON.stringify([problem, said, route.paths[0].map((leg) => leg.name)])).not.toContain(secret);
  });

  // Last, since a rig need not recover from its cut.
  test('a cut is an error, and never an end', async () => {
    const stream = await open();
    await roundTrip(stream, Buffer.from('ping'));
    const rest = text(stream);
    rest.catch(() => undefined);

    await rig.cut();

    await expect(rest).rejects.toThrow();
    await waitFor('the stream to close', () => stream.closed);
    expect(stream.readableEnded).toBe(false);
  });
});
