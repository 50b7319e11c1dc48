import { connectThrough } from '../../support/dialling.ts';
import { startTcpTarget, waitFor } from '../../support/index.ts';
import {
  answerOn,
  clusterDialer,
  dialCluster,
  startFront,
  startNamed,
  target,
  whoAnswers,
} from './helpers.ts';

const TWINS = target('service', 'twins');
const refuse = (socket, status, headers = '') =>
  socket.end(`HTTP/1.1 ${status} No\r\n${headers}Content-Length: 0\r\n\r\n`);

export function retryTests(shared) {
  let cluster;
  beforeAll(async () => {
    ({ cluster } = shared);
    await cluster.addService('twins');
    for (const name of ['twins-0', 'twins-1']) {
      await cluster.addPod(name, { labels: { app: 'twins' }, ports: { 80: await startNamed(name) } });
    }
  });

  test.each([
    ['a 429', (socket) => refuse(socket, 429)],
    ["a load balancer's 503", (socket) => refuse(socket, 503)],
    ['a dropped request', (socket) => socket.destroy()],
    ["the client's own reset", (_, client) => client.abort()],
  ])('connections stay on their pod after %s', async (_, fault) => {
    const client = new AbortController();
    let faults = 0;
    const front = await startFront(cluster, (head, socket) => {
      if (!head.includes('/portforward') || faults === 0) return false;
      faults--;
      fault(socket, client);
      return true;
    });
    const link = await dialCluster({ ...cluster.settings, ...front });
    // It stays open, so that the next connection needs a request of its own.
    const first = await connectThrough(link, TWINS);

    faults = 2;
    const second = await connectThrough(link, TWINS, client.signal).catch(() => undefined);
    expect([faults < 2, second === undefined]).toEqual([true, client.signal.aborted]);
    faults = 0;
    const third = await connectThrough(link, TWINS);

    const answers = await Promise.all([first, second ?? [], third].flat().map(answerOn));
    expect(new Set(answers)).toEqual(new Set(['twins-0']));
  });

  test.each(['/api ', '/services/', '/portforward'])(
    'nothing is asked until the Retry-After of %s has passed',
    async (path) => {
      const times = [];
      const front = await startFront(cluster, (head, socket) => {
        if (times.length === 0 && !head.includes(path)) return false;
        return times.push(performance.now()) === 1 && refuse(socket, 429, 'Retry-After: 2\r\n');
      });
      const dialer = await clusterDialer({ ...cluster.settings, ...front });
      const link = await waitFor('a dial', () => dialer.dial().catch(() => undefined));

      expect(await whoAnswers(link, TWINS)).toBe('twins-0');
      expect(times[1] - times[0]).toBeGreaterThan(1990);
    },
  );

  test('connections wait for the only pod to listen again, and ask in turn meanwhile', async () => {
    const answer = (socket) => socket.on('data', () => socket.write('back'));
    const server = await startTcpTarget(answer);
    await cluster.expose('restarting', server.port);
    const [link, to] = [await dialCluster(cluster.settings), target('service', 'restarting')];
    expect(await whoAnswers(link, to)).toBe('back');
    const tries = () => cluster.requests().filter((uri) => uri.includes('/restarting-0/portforward?')).length;
    await server.stop();

    const start = performance.now();
    const answers = Promise.all(Array.from({ length: 10 }, () => whoAnswers(link, to)));
    answers.catch(() => undefined);
    await waitFor('three more tries', () => tries() >= 13);
    expect(performance.now() - start).toBeGreaterThan(1500);
    await startTcpTarget(answer, server.port);

    expect(await answers).toEqual(Array(10).fill('back'));
  });
}
