import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { goProgram } from '../../../scripts/tools/go.ts';
import { jumphost, routeTo, startOpen } from '../../support/command-line.ts';
import {
  createWorkspace,
  exchange,
  ROOT,
  startHttpTarget,
  startSshd,
  startTcpTarget,
} from '../../support/index.ts';

let sshd, workspace, proxy;

const startSite = (name) =>
  startHttpTarget((request, response) => {
    void text(request).then((body) => response.end(`${name} ${request.headers.host} ${body.length}`));
  });

/** A target that answers the first bytes with `answer`, never closes by itself, and keeps what it gets. */
async function startStubborn(answer) {
  const got = [];
  const { port } = await startTcpTarget((socket) => {
    socket.on('data', (chunk) => got.push(chunk)).on('end', () => socket.end());
    socket.once('data', () => socket.write(answer));
  });
  return { url: `http://a.internal:${port}`, got: () => Buffer.concat(got).toString() };
}

beforeAll(async () => {
  sshd = await startSshd({
    hosts: { 'a.internal': '127.0.0.1', 'b.internal': '127.0.0.1', 'other.example': '127.0.0.1' },
  });
  workspace = await createWorkspace({}, { providers: [] });
  ({ port: proxy } = await startOpen(workspace, [...routeTo(sshd), '--socks']));
});

test("under exec --socks, a Go program's requests each reach their own host, if allowed", async () => {
  const [a, b] = [await startSite('a'), await startSite('b')];
  const hosts = [
    `a.internal:${a.port}`,
    `b.internal:${b.port}`,
    `a.internal:${a.port}`,
    `other.example:${a.port}`,
  ];
  const client = await goProgram(join(ROOT, 'test/support/go-client'), []);
  const urls = hosts.map((host, index) => `http://${host}/${index}?q=%2F`);

  const args = ['exec', ...routeTo(sshd), '--socks', '--allow', '*.internal', '--', client, ...urls];
  const { stdout, stderr } = await jumphost(workspace, args);

  expect(stdout).toBe(`200 a ${hosts[0]} 300000\n200 b ${hosts[1]} 300000\n200 a ${hosts[2]} 300000\n403 \n`);
  expect([a.requests, b.requests]).toEqual([['/0?q=%2F', '/2?q=%2F'], ['/1?q=%2F']]);
  expect(stderr.match(/Warning: .*/g)).toEqual(['Warning: The target is not in the allow list']);
});

test('a request that follows another on one connection never reaches the first host', async () => {
  const first = await startStubborn(
    'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nConnection: keep-alive\r\nContent-Length: 2\r\n\r\nok',
  );
  const head =
    'Transfer-Encoding: chunked\r\nProxy-Authorization: Basic eA==\r\nConnection: keep-alive\r\n\r\n';
  const client = connect(proxy, '127.0.0.1');

  client.write(
    `PUT ${first.url} HTTP/1.1\r\n${head}2\r\nhi\r\n0\r\n\r\nGET http://b.internal/secret HTTP/1.1\r\n\r\n`,
  );

  expect(await text(client)).toBe(
    'HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok',
  );
  expect(first.got()).toBe(
    `PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nHost: ${first.url.slice(7)}\r\nConnection: close\r\n\r\n2\r\nhi\r\n0\r\n\r\n`,
  );
});

test('a connection that the target upgrades carries anything', async () => {
  const answer = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nhello';
  const target = await startStubborn(answer);
  const request = `GET ${target.url}/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n`;

  expect(await exchange(proxy, `${request}early`)).toBe(answer);
  expect(target.got()).toMatch(/\r\nConnection: Upgrade\r\n\r\nearly$/);
});

test('an answer that is cut does not look whole', async () => {
  const target = await startStubborn('HTTP/1.0 200 OK\r\n\r\nhalf');
  const client = connect(proxy, '127.0.0.1');
  client.write(`GET ${target.url}/ HTTP/1.0\r\n\r\n`);
  await once(client, 'readable');

  sshd.dropSessions();

  await expect(text(client)).rejects.toThrow('ECONNRESET');
});
