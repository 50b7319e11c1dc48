import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { Attempt } from '../../../src/dial/attempt.ts';
import { connectThrough } from '../../support/dialling.ts';
import { faultsBefore } from '../../support/fault-proxy.ts';
import { onCleanUp, startTcpTarget, waitFor } from '../../support/index.ts';
import { refusal } from '../../support/machine.ts';
import { dialCluster, PATIENCE_MS, target } from './helpers.ts';

const TO = target('service', 'reused');
const BLOCK = Buffer.alloc(65_536, 'x');

/** It echoes, but for two words: `flood` starts an endless answer, and `stall` makes it read no more. */
function serve(socket) {
  const flood = () => socket.write(BLOCK, (error) => error || flood());
  socket.on('data', (chunk) => {
    if (chunk.includes('stall')) socket.pause();
    else if (String(chunk) === 'flood') flood();
    else socket.write(chunk);
  });
}

export function sessionTests(shared) {
  let cluster, wire, link;
  const sockets = [];

  beforeAll(async () => {
    ({ cluster } = shared);
    const { port } = await startTcpTarget((socket) => (sockets.push(socket), serve(socket)));
    await cluster.expose('reused', port);
  });
  beforeEach(async () => {
    sockets.length = 0;
    wire = await faultsBefore(cluster.api.port);
    link = await dialCluster({ ...cluster.settings, host: `https://127.0.0.1:${wire.port}` });
  });

  async function echoed(word) {
    const stream = await connectThrough(link, TO);
    stream.write(word);
    expect(String(await once(stream, 'data'))).toBe(word);
    return stream;
  }

  /** Makes connections, and leaves each with `leave`, until one needs no new connection to the API server. */
  function reusedAfter(leave) {
    return waitFor('a session to be reused', async () => {
      const before = wire.accepted;
      const stream = await echoed(`hello ${sockets.length}`);
      if (wire.accepted === before) return stream;
      leave(stream);
    });
  }

  test.each([
    ['resets', (stream) => stream.destroy()],
    ['closes', (stream) => stream.end()],
  ])(
    'after a client %s, the next takes its session, and the target sees each come and go',
    async (_, leave) => {
      leave(await reusedAfter(leave));

      await waitFor('all to close', () => sockets.every((socket) => socket.readableEnded || socket.closed));
      expect(sockets.length).toBeGreaterThan(1);
    },
  );

  test('a late answer reaches the client that half-closed, and not the one that has its session', async () => {
    const left = [];
    const next = await reusedAfter((stream) => left.push(stream.end()));

    sockets.at(-2).write('late');
    expect(String(await once(left.at(-1), 'data'))).toBe('late');
    next.write('mine');
    expect(String(await once(next, 'data'))).toBe('mine');
  });

  test("a target's reset reaches its own client, and leaves the one that has its session alone", async () => {
    const left = [];
    const next = await reusedAfter((stream) => left.push(stream.end()));

    sockets.at(-2).resetAndDestroy();
    await expect(text(left.at(-1))).rejects.toThrow('reset the connection');
    next.write('mine');
    expect(String(await once(next, 'data'))).toBe('mine');
  });

  test("a target's close on a reused session is a clean end", async () => {
    const stream = await reusedAfter((earlier) => earlier.destroy());

    sockets.at(-1).end('goodbye');

    expect(await text(stream)).toBe('goodbye');
  });

  test('a session to a pod leads each connection to its own port', async () => {
    (await reusedAfter((stream) => stream.destroy())).destroy();
    const closedPort = target('pod', 'reused-0', 1);
    const inTime = (work) => Attempt.run(AbortSignal.timeout(PATIENCE_MS), { limitMs: PATIENCE_MS }, work);

    const problem = await refusal(inTime((attempt) => link.connect(closedPort, attempt)).then(text));

    expect(problem.cause).toContain('Nothing listens on port 1');
    await echoed('still here');
  });

  test.each([
    ['stalled reader', (stream) => stream.pause().write('flood')],
    ['stalled reader that has half-closed', (stream) => stream.pause().end('flood')],
    ['download that was cut short', (stream) => stream.once('data', () => stream.destroy()).write('flood')],
    ['stalled target', (stream) => stream.end(Buffer.alloc(64 << 20, 'stall'))],
  ])('a %s holds up no later connection', async (_, jam) => {
    const jamming = await reusedAfter((stream) => stream.destroy());
    onCleanUp(() => jamming.destroy());
    jam(jamming);
    const jammed = sockets.at(-1);
    await waitFor('the jam', () => jammed.isPaused() || jammed.bytesWritten > BLOCK.length);

    for (let round = 0; round < 10; round++) (await echoed(`round ${round}`)).destroy();
  });

  test.each(['freeze', 'reset'])('a free session that dies by a %s costs no connection', async (fault) => {
    (await reusedAfter((stream) => stream.destroy())).destroy();
    await waitFor('all to close', () => sockets.every((socket) => socket.readableEnded || socket.closed));

    wire[fault]();

    await echoed('still here');
  });
}
