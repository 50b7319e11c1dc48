import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { Attempt } from '../../../src/dial/attempt.ts';
import { FRESH_MS } from '../../../src/legs/kubernetes/forwarder.ts';
import { timeoutError } from '../../../src/net/deadline.ts';
import { connectThrough } from '../../support/dialling.ts';
import { FaultProxy } from '../../support/fault-proxy.ts';
import { onCleanUp, startEchoTarget, startSshd, startTcpTarget, waitFor } from '../../support/index.ts';
import { machineWith, refusal } from '../../support/machine.ts';
import { answerTransfer, transfer } from '../../support/traffic.ts';
import { clusterDialer, dialCluster, startNamed, target, whoAnswers, whoAnswersAt } from './helpers.ts';

export function forwardingTests(shared) {
  let cluster;
  beforeAll(() => void ({ cluster } = shared));

  /** The problem of a connection whose time runs out once it has begun to wait. */
  async function problemAfterWaiting(to) {
    const dialer = await clusterDialer(cluster.settings);
    const limit = new AbortController();
    const problem = refusal(connectThrough(await dialer.dial(), to, limit.signal));
    await waitFor('a first answer', () => dialer.log.length > 0);
    limit.abort(timeoutError());
    return problem;
  }

  async function behindFaults() {
    const proxy = await FaultProxy.start(cluster.api.port);
    onCleanUp(() => proxy.close());
    return { proxy, settings: { ...cluster.settings, host: `https://127.0.0.1:${proxy.port}` } };
  }

  test('real kubectl passes through the kubelet', async () => {
    await cluster.expose('for-kubectl', (await startTcpTarget(answerTransfer)).port);
    const port = await cluster.kubectlForward('service/for-kubectl', 'main');
    const works = [{ seed: 99, up: 8 << 20, down: 8 << 20 }];
    for (let seed = 0; seed < 30; seed++) works.push({ seed, up: 5000, down: 5000 });

    const outcomes = await Promise.all(works.map((work) => transfer(port, work)));

    expect(outcomes).toEqual(works.map(() => 'complete'));
  });

  test('a service, a pod and a selector lead to the right port of the right pod', async () => {
    const [web, admin, other, unready] = await Promise.all(
      ['web', 'admin', 'other', 'unready'].map(startNamed),
    );
    const labels = { app: 'shop', 'example.com/tier': 'front' };
    await cluster.addNamespace('elsewhere');
    await cluster.expose('shop', other, 'elsewhere');
    await cluster.addPod('shop-0', { labels, ports: { 8080: unready, 9090: unready }, ready: false });
    await cluster.addPod('shop-1', { labels, ports: { 8080: unready, 9090: unready } });
    await cluster.deletePod('shop-1', 3600);
    await cluster.addPod('shop-2', {
      labels,
      ports: { 8080: web, 9090: admin },
      portNames: { manage: 9090 },
    });
    await cluster.addService('shop', {
      ports: [
        { name: 'udp', port: 80, protocol: 'UDP', targetPort: 9090 },
        { name: 'http', port: 80, targetPort: 8080 },
        { name: 'admin', port: 8080, targetPort: 'manage' },
      ],
    });
    const link = await dialCluster(cluster.settings);
    const cases = [
      [target('service', 'shop', 80), 'web'],
      [target('service', 'shop', 'http'), 'web'],
      [target('service', 'shop', 8080), 'admin'],
      [target('service', 'shop', 'admin'), 'admin'],
      [target('service', 'shop', 80, 'elsewhere'), 'other'],
      [target('pod', 'shop-2', 8080), 'web'],
      [target('pod', 'shop-2', 'manage'), 'admin'],
      [target('pod', 'shop-0', 8080), 'unready'],
      [target('selector', 'app=shop,example.com/tier=front', 8080), 'web'],
    ];

    for (const [to, name] of cases) expect([to, await whoAnswers(link, to)]).toEqual([to, name]);
  });

  test('a headless service keeps its port, as it does for kubectl', async () => {
    await cluster.addPod('headless', {
      ports: { 80: await startNamed('port'), 8080: await startNamed('targetPort') },
    });
    await cluster.addService('headless', {
      clusterIP: 'None',
      ports: [{ name: 'main', port: 80, targetPort: 8080 }],
    });
    const link = await dialCluster(cluster.settings);

    for (const port of [80, 'main']) {
      expect(await whoAnswersAt(await cluster.kubectlForward('service/headless', port))).toBe('port');
      expect(await whoAnswers(link, target('service', 'headless', port))).toBe('port');
    }
  });

  test('a service that publishes pods which are not ready uses one only if none is', async () => {
    const labels = { app: 'sealed' };
    await cluster.addPod('sealed-0', { labels, ports: { 80: await startNamed('sealed') }, ready: false });
    await cluster.addService('sealed', { publishNotReadyAddresses: true });
    expect(await whoAnswers(await dialCluster(cluster.settings), target('service', 'sealed'))).toBe('sealed');

    await cluster.addPod('sealed-1', { labels, ports: { 80: await startNamed('open') } });
    expect(await whoAnswers(await dialCluster(cluster.settings), target('service', 'sealed'))).toBe('open');
  });

  test('a connection waits for its service, and then for a ready pod', async () => {
    const dialer = await clusterDialer(cluster.settings);
    const answer = whoAnswers(await dialer.dial(), target('service', 'late'));
    const said = (words) => waitFor(words, () => dialer.log.join().includes(words));

    await said('There is no service "late"');
    await cluster.addService('late');
    await said('No pod in the namespace');
    await cluster.addPod('late', { ports: { 80: await startNamed('late') }, ready: false });
    await said('late is not ready');
    await cluster.setReady('late', true);

    expect(await answer).toBe('late');
  });

  test('the next connection finds another pod when its own is deleted, stops listening or loses its node', async () => {
    const add = (name, port, node?) =>
      cluster.addPod(name, { labels: { app: 'moving' }, ports: { 80: port }, node });
    const to = target('service', 'moving');
    await cluster.addService('moving');
    await add('moving-1', await startNamed('first'));
    const link = await dialCluster(cluster.settings);
    expect(await whoAnswers(link, to)).toBe('first');

    const second = await startTcpTarget((socket) => socket.on('data', () => socket.write('second')));
    await add('moving-2', second.port);
    await cluster.deletePod('moving-1');
    // A real pod serves on for a moment, and the stand-in's does not.
    await waitFor('the second pod', async () => (await whoAnswers(link, to)) === 'second');

    await add('moving-0', 1, 'lost-node');
    await add('moving-3', await startNamed('third'));
    await second.stop();
    expect(await whoAnswers(link, to)).toBe('third');
  });

  test('connections follow a label that moves, though the old pod still serves', async () => {
    await cluster.addPod('leader-0', { labels: { app: 'leader' }, ports: { 80: await startNamed('old') } });
    await cluster.addService('leader');
    const link = await dialCluster(cluster.settings);
    expect(await whoAnswers(link, target('service', 'leader'))).toBe('old');

    await cluster.addPod('leader-1', { labels: { app: 'leader' }, ports: { 80: await startNamed('new') } });
    await cluster.api.call('PATCH', '/api/v1/namespaces/default/pods/leader-0', {
      metadata: { labels: null },
    });

    await waitFor(
      'the new leader',
      async () => (await whoAnswers(link, target('service', 'leader'))) === 'new',
    );
  });

  test('many connections share one look-up, and so do many that are refused', async () => {
    await cluster.expose('busy', await startNamed('busy'));
    const allowed = await dialCluster(cluster.settings);
    const denied = await dialCluster({ ...cluster.settings, token: 'token-of-newcomer' });
    const start = performance.now();

    for (let round = 0; round < 3; round++) {
      const tenTimes = (work) => Promise.all(Array.from({ length: 10 }, work));
      await tenTimes(() => whoAnswers(allowed, target('service', 'busy')));
      await tenTimes(() => refusal(connectThrough(denied, target('service', 'denied'))));
    }

    const most = 1 + (performance.now() - start) / FRESH_MS;
    const count = (part) => cluster.requests().filter((uri) => uri.includes(part)).length;
    for (const part of ['/services/busy', 'app%3Dbusy', '/services/denied']) {
      expect(count(part)).toBeGreaterThan(0);
      expect(count(part)).toBeLessThanOrEqual(most);
    }
  });

  test('what is missing is named, with what there is', async () => {
    await cluster.addService('empty');
    await cluster.addPod('slow', { ready: false });
    await cluster.addService('slow');
    await cluster.addPod('named', { portNames: { http: 80 } });
    const cases = [
      [target('service', 'absent'), 'not-in-cluster', /no service "absent" in the namespace "default"/],
      [target('service', 'empty', 80, 'nowhere'), 'not-in-cluster', /in the namespace "nowhere"/],
      [target('pod', 'absent'), 'not-in-cluster', /no pod "absent"/],
      [target('service', 'empty', 8080), 'not-in-cluster', /no TCP port 8080.*own ports: 80\./],
      [target('pod', 'named', 'https'), 'not-in-cluster', /named "https".*named: http\./],
      [target('service', 'empty'), 'no-ready-pod', /matches the service "empty" \(app=empty\)/],
      [target('service', 'slow'), 'no-ready-pod', /slow is not ready/],
    ];

    for (const [to, code, words] of cases) {
      const problem = await problemAfterWaiting(to);
      expect(problem).toMatchObject({ code, tunnelSetting: 'target', stage: 'forward', transient: true });
      expect(`${problem.cause} ${problem.remedy}`).toMatch(words);
    }
  });

  test('what waiting cannot mend fails at once', async () => {
    await cluster.addService('external', { type: 'ExternalName', externalName: 'db.example.com' });
    await cluster.addPod('deaf');
    await cluster.addPod('stranded', { node: 'lost-node' });
    const link = await dialCluster(cluster.settings);
    const check = (to) =>
      refusal(
        Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, (attempt) => link.check(to, attempt)),
      );

    expect((await check(target('service', 'external'))).cause).toContain('selects no pods');
    expect(await check(target('pod', 'deaf', 5432))).toMatchObject({
      code: 'pod-unreachable',
      cause: expect.stringContaining('Nothing listens on port 5432 in the pod "deaf"'),
    });
    expect(await check(target('pod', 'stranded'))).toMatchObject({
      code: 'pod-unreachable',
      remedy: expect.stringContaining('kubelet'),
    });
  });

  test('after a half-close the upload arrives whole and the answer comes, and silence is no clean end', async () => {
    const upload = randomBytes(3 << 20);
    let received = 0;
    const { port } = await startTcpTarget((socket) =>
      socket.on('data', (chunk) => (received += chunk.length) === upload.length && socket.end('all here')),
    );
    await cluster.expose('sink', port);
    const link = await dialCluster(cluster.settings);

    expect(await text((await connectThrough(link, target('service', 'sink'))).end(upload))).toBe('all here');
    await expect(text((await connectThrough(link, target('service', 'sink'))).end('?'))).rejects.toThrow(
      'Premature close',
    );
  });

  test('a target that speaks first, or resets, is passed on as it is', async () => {
    const greeting = 'x'.repeat(1 << 20);
    await cluster.expose('greeter', (await startTcpTarget((socket) => socket.resume().end(greeting))).port);
    await cluster.expose(
      'rude',
      (await startTcpTarget((socket) => socket.on('data', () => socket.resetAndDestroy()))).port,
    );
    const link = await dialCluster(cluster.settings);

    expect((await text(await connectThrough(link, target('service', 'greeter')))).length).toBe(
      greeting.length,
    );
    const rude = await connectThrough(link, target('service', 'rude'));
    rude.write('hello');
    await expect(text(rude)).rejects.toThrow('reset the connection');
  });

  test('keepalive gives up a frozen connection, and the next waits for the API server to return', async () => {
    await cluster.expose('frozen', await startNamed('thawed'));
    const { proxy, settings } = await behindFaults();
    const link = await dialCluster(settings, machineWith(), { keepalive_interval: '1s' });
    const stream = await connectThrough(link, target('service', 'frozen'));

    proxy.freeze();
    stream.write('anyone?');
    await expect(text(stream)).rejects.toThrow('stopped answering');

    proxy.admit('reset');
    const before = proxy.accepted;
    const answer = whoAnswers(link, target('service', 'frozen'));
    await waitFor('a second try', () => proxy.accepted > before + 1);
    proxy.admit('pass');
    expect(await answer).toBe('thawed');
  });

  test('through a bastion, TLS is checked under the real name, and losing the bastion cuts the connections', async () => {
    const sshd = await startSshd({ hosts: cluster.api.hosts });
    await cluster.expose('private', (await startEchoTarget()).port);
    const settings = { ...cluster.settings, host: cluster.api.endpoint, tls_server_name: null };
    const link = await dialCluster(settings, machineWith(), sshd.settings);
    const stream = await connectThrough(link, target('service', 'private'));
    stream.write('ping');
    expect(String(await once(stream, 'data'))).toBe('ping');

    const byAddress = { ...settings, host: cluster.settings.host };
    expect((await refusal(dialCluster(byAddress, machineWith(), sshd.settings))).code).toBe(
      'cluster-certificate',
    );
    const closedPort = { ...settings, host: 'https://127.0.0.1:1' };
    expect(await refusal(dialCluster(closedPort, machineWith(), sshd.settings))).toMatchObject({
      code: 'cluster-unreachable',
      bastionSetting: ['kubernetes'],
      tunnelSetting: undefined,
    });

    const rest = text(stream).catch((error) => error);
    await sshd.stop();
    expect(await rest).toBeInstanceOf(Error);
    expect((await link.lost).code).toBe('connection-lost');
  });
}
