import { randomBytes } from 'node:crypto';
import { buffer, text } from 'node:stream/consumers';
import { Attempt } from '../../../src/dial/attempt.ts';
import { connectThrough } from '../../support/dialling.ts';
import { startTcpTarget } from '../../support/index.ts';
import { IS_REAL_KUBELET } from '../../support/real-kubelet/guest.ts';
import { refusal } from '../../support/machine.ts';
import {
  answerOn,
  clusterDialer,
  dialCluster,
  ENOUGH,
  PATIENCE_MS,
  startFront,
  startNamed,
  target,
  whoAnswers,
} from './helpers.ts';

const check = (link, to) =>
  Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, (attempt) => link.check(to, attempt));
const hex = (digits) => Buffer.from(digits.replaceAll(' ', ''), 'hex');

export function protocolTests(shared) {
  let cluster;
  const as = (user) => ({ ...cluster.settings, token: `token-of-${user}` });
  const upgradesTo = (pod) =>
    cluster
      .requests()
      .filter((uri) => uri.includes(`/${pod}/portforward`))
      .map((uri) => (uri.includes('?ports=') ? 'WebSocket' : 'SPDY'));

  beforeAll(async () => {
    ({ cluster } = shared);
    await cluster.grant('only-get', { ...ENOUGH, 'pods/portforward': ['get'] });
    await cluster.grant('only-create', { ...ENOUGH, 'pods/portforward': ['create'] });
  });

  /** A proxy that passes all but requests for SPDY, which `answer` gets. */
  const behindProxy = (answer) =>
    startFront(cluster, (head, socket) => head.startsWith('POST') && (answer(socket), true));

  test('data goes by SPDY and a check by WebSocket, and a role with one verb is asked for the other once', async () => {
    const cases = [
      ['both', cluster.settings, /^WebSocket,SPDY,SPDY$/],
      ['get', as('only-get'), /^WebSocket,SPDY,WebSocket,WebSocket$/],
      // The check's session may be free in time for a connection.
      ['create', as('only-create'), /^WebSocket(,SPDY){2,3}$/],
    ];

    for (const [name, settings, upgrades] of cases) {
      await cluster.expose(`verb-${name}`, await startNamed(name));
      const [link, to] = [await dialCluster(settings), target('service', `verb-${name}`)];
      await check(link, to);
      // The second overlaps the first, so that it cannot take over its session.
      const streams = [await connectThrough(link, to), await connectThrough(link, to)];
      expect(await Promise.all(streams.map(answerOn))).toEqual([name, name]);
      expect(upgradesTo(`verb-${name}-0`).join()).toMatch(upgrades);
    }
  });

  test('a proxy that refuses SPDY or hangs up on it is passed by WebSocket, or the verb for that is named', async () => {
    await cluster.expose('proxied', await startNamed('proxied'));
    const to = target('service', 'proxied');
    const refusing = await behindProxy((socket) =>
      socket.end('HTTP/1.1 403 Forbidden\r\nContent-Length: 14\r\n\r\nupgrade_failed'),
    );
    const hangingUp = await behindProxy((socket) => socket.destroy());

    const dialer = await clusterDialer({ ...cluster.settings, ...refusing });
    expect(await whoAnswers(await dialer.dial(), to)).toBe('proxied');
    expect(dialer.log.join()).toContain('use WebSocket, since SPDY was refused: upgrade_failed');
    expect(await whoAnswers(await dialCluster({ ...cluster.settings, ...hangingUp }), to)).toBe('proxied');
    const lacking = await refusal(
      connectThrough(await dialCluster({ ...as('only-create'), ...refusing }), to),
    );
    expect(lacking.cause).toContain('lacks the verb "get" on "pods/portforward"');
  });

  describe.each(['admin', 'only-create', 'only-get'])('a dial that fails late, for %s', (user) => {
    const settings = () => (user === 'admin' ? cluster.settings : as(user));

    test('goes to another pod, with every byte sent once', async () => {
      const [app, upload] = [`late-${user}`, randomBytes(2 << 20)];
      const { port } = await startTcpTarget((socket) => {
        let received = 0;
        socket.on('data', (chunk) => {
          socket.write(chunk);
          if ((received += chunk.length) >= upload.length) socket.end();
        });
      });
      await cluster.addPod(`sluggish-${user}-0`, { labels: { app } });
      await cluster.addPod(`sluggish-${user}-1`, { labels: { app }, ports: { 80: port } });
      const stream = await connectThrough(await dialCluster(settings()), target('selector', `app=${app}`));

      stream.write(upload.subarray(0, 1000));
      stream.end(upload.subarray(1000));

      expect((await buffer(stream)).equals(upload)).toBe(true);
      expect(upgradesTo(`sluggish-${user}-0`)).not.toEqual([]);
    });

    test('is named if there is no other pod', async () => {
      await cluster.addPod(`sluggish-deaf-${user}`);
      const [link, to] = [await dialCluster(settings()), target('pod', `sluggish-deaf-${user}`)];
      const named = { code: 'pod-unreachable', cause: expect.stringContaining('Nothing listens on port 80') };

      const connect = () =>
        Attempt.run(AbortSignal.timeout(PATIENCE_MS), { limitMs: PATIENCE_MS }, (attempt) =>
          link.connect(to, attempt),
        );

      expect(await refusal(connect().then(text))).toMatchObject(named);
      // An emulated node may report the failure only after the connection seemed to be made.
      expect(await refusal(IS_REAL_KUBELET ? connect().then(text) : connect())).toMatchObject(named);
      expect(await refusal(check(link, to))).toMatchObject(named);
    });
  });

  test('what a program has received is never sent again', async () => {
    let connections = 0;
    const { port } = await startTcpTarget((socket) => {
      connections++;
      socket.on('data', () => socket.resetAndDestroy());
    });
    await cluster.expose('once', port);
    const stream = await connectThrough(await dialCluster(cluster.settings), target('service', 'once'));
    stream.write('pay');

    await expect(text(stream)).rejects.toThrow('reset the connection');
    expect([connections, upgradesTo('once-0')]).toEqual([1, ['SPDY']]);
  });

  test('only the end of both SPDY streams is a clean end', async () => {
    await cluster.addPod('scripted');
    const upgrade = 'HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n';
    const replies = '80030002 00000004 00000001  80030002 00000004 00000003';
    const [lastData, noErrors] = ['00000003 01000002 6869', '00000001 01000000'];
    let script;
    const proxy = await behindProxy((socket) => {
      socket.write(Buffer.concat([Buffer.from(upgrade), hex(replies)]));
      socket.on('data', (chunk) => chunk.includes('go!') && socket.end(hex(script)));
    });
    const cases = [
      [lastData + noErrors, /^hi$/],
      [noErrors + lastData, /^hi$/],
      [lastData, /was cut/],
      [`${noErrors} 00000003 01000003 6869`, /was cut/],
      [`${lastData} 00000001 01000002 6e6f`, /^Error: no$/],
      ['80030003 00000008 00000003 00000005', /reset the connection/],
      ['00000001 00ffffff', /over the limit/],
      ['80020006 00000004 00000002', /malformed/],
    ];

    for (const [frames, outcome] of cases) {
      script = frames;
      const link = await dialCluster({ ...cluster.settings, ...proxy });
      const stream = await connectThrough(link, target('pod', 'scripted'));
      stream.write('go!');
      expect(await text(stream).catch(String)).toMatch(outcome);
    }
  });
}
