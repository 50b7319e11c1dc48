import { once } from 'node:events';
import { createServer } from 'node:net';
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import ssh2 from 'ssh2';
import Client from 'ssh2/lib/client.js';
import { certify } from '../../support/credentials.ts';
import { connectThrough, dialerFor, dialOnce, dialProblem, echoThrough } from '../../support/dialling.ts';
import { generateKey, onCleanUp, serve, startEchoTarget, startSshd, waitFor } from '../../support/index.ts';
import { machineWith } from '../../support/machine.ts';

/** ssh2's own server, for what no OpenSSH can be made to do. Any user gets in. */
async function startOddServer(onReady: (connection) => void = () => {}) {
  const hostKey = await generateKey({ type: 'ecdsa' });
  const server = new ssh2.Server({ hostKeys: [hostKey.privateKey] }, (connection) => {
    connection.on('error', () => {}).on('authentication', (request) => request.accept());
    connection.on('ready', () => onReady(connection));
  });
  const { port } = await serve(createServer((socket) => server.injectSocket(socket)));
  return { hostname: '127.0.0.1', port, username: 'anyone', host_key: hostKey.publicKey };
}

test('own-login: a user certificate logs in, with no request before it', async () => {
  const authority = await generateKey();
  const sshd = await startSshd({
    authorizedKeys: [`cert-authority ${authority.publicKey}`],
    config: ['LogLevel DEBUG1'],
  });
  const { file } = await certify(sshd.key, authority, '-n', sshd.username);
  expect(await echoThrough(await dialOnce({ ...sshd.settings, private_key_file: file }))).toBe('ping');
  expect(sshd.log().match(/userauth-request .* method \w+/g)).toEqual([expect.stringContaining('publickey')]);
});

test('own-login: a server that wants no credential gets none', async () => {
  const dialer = await dialerFor({
    ...(await startOddServer()),
    private_key_file: (await generateKey()).file,
  });
  await dialer.dial();
  expect(dialer.log.at(-1)).toContain('no credential was needed');
});

test("server-offer: a mismatch names the server's algorithms", async () => {
  const sshd = await startSshd({ config: ['Ciphers aes256-cbc'] });
  expect(await dialProblem(sshd.settings)).toMatchObject({
    code: 'handshake',
    transient: false,
    cause: expect.stringContaining('The server offers: aes256-cbc.'),
    remedy: expect.stringContaining('"Ciphers +aes256-cbc"'),
  });
});

test.each(['ed25519', 'ecdsa', 'rsa'] as const)(
  'host-certificates: an %s host and authority',
  async (type) => {
    const options = { type, bits: type === 'rsa' ? 2048 : undefined };
    const authority = await generateKey(options);
    const host = await certify(await generateKey(options), authority, '-h', '-n', '127.0.0.1');
    const sshd = await startSshd({
      hostKeys: [host],
      config: [`HostCertificate ${host.certificateFile}`, 'RekeyLimit 16K'],
    });
    const link = await dialOnce({ ...sshd.settings, host_key: `@cert-authority * ${authority.publicKey}` });
    expect(await echoThrough(link, 'x'.repeat(200_000))).toHaveLength(200_000);
  },
);

test('mlkem768x25519: it is preferred, and survives many rekeys', async () => {
  const sshd = await startSshd({ release: 'current', config: ['RekeyLimit 16K', 'LogLevel DEBUG1'] });
  const dialer = await dialerFor(sshd.settings);
  const link = await dialer.dial();
  expect(dialer.log.join()).toContain('mlkem768x25519-sha256');

  const rekeys = () => [...sshd.log().matchAll(/kex: algorithm: (\S+)/g)].map(([, kex]) => kex);
  const message = 'post-quantum '.repeat(10_000);
  while (rekeys().length < 20) expect((await echoThrough(link, message)) === message).toBe(true);
  expect(new Set(rekeys())).toEqual(new Set(['mlkem768x25519-sha256']));
});

test('traffic-is-life: a server whose answers to probes are late is kept while it sends data', async () => {
  const unanswered = 5;
  const { promise: probed, resolve } = Promise.withResolvers<string>();
  const settings = await startOddServer((connection) => {
    connection.on('tcpip', (accept) => {
      const channel = accept();
      let probes = 0;
      connection._protocol._handlers.GLOBAL_REQUEST = () => {
        channel.write('data');
        if (++probes === unanswered) resolve('kept');
      };
    });
  });
  const link = await dialOnce({ ...settings, keepalive_interval: '200ms' });
  (await connectThrough(link, { host: 'any', port: 1 })).resume();
  expect(await Promise.race([probed, link.lost])).toBe('kept');
});

test('split-banner: a greeting that arrives byte by byte is read whole', async () => {
  const sock = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  onCleanUp(() => sock.destroy());
  const client = new Client().connect({ sock, username: 'anyone', readyTimeout: 0 });
  await once(sock, 'resume');
  const software = once(client, 'software');
  for (const byte of Buffer.from('Welcome\r\nSSH-2.0-Slow_1.0\r\n')) sock.emit('data', Buffer.of(byte));
  sock.push(null);
  expect(await software).toEqual(['Slow_1.0']);
});

test('no-unasked-proofs: the server is not made to sign with each of its host keys', async () => {
  const sshd = await startSshd({ config: ['LogLevel DEBUG1'] });
  const link = await dialOnce(sshd.settings);
  // The server announces its keys before the first answer, and sees any reaction before the second request.
  await echoThrough(link);
  await echoThrough(link);
  await link.close();
  await waitFor('the goodbye', () => sshd.log().includes('Received disconnect'));
  expect(sshd.log()).not.toContain('hostkeys-prove');
});

test('send-ignore: what a server says ahead of an answer is acknowledged at once, so that TCP sends the answer', async () => {
  const settings = await startOddServer((connection) => {
    connection.on('tcpip', (accept) => {
      // Like sshd's socket, it holds the answer back until the client has sent something.
      connection._protocol._debug = (line) => line === 'Inbound: Received IGNORE' && accept().end('answer');
      connection._protocol.requestFailure();
    });
  });
  const channel = await connectThrough(
    await dialOnce(settings),
    { host: 'any', port: 1 },
    AbortSignal.timeout(10_000),
  );
  expect(await text(channel)).toBe('answer');
});

test("sshd's probes are answered while a channel is open", async () => {
  const sshd = await startSshd({
    config: ['ClientAliveInterval 1', 'ClientAliveCountMax 2', 'LogLevel DEBUG1'],
  });
  const { port } = await startEchoTarget();
  const channel = await connectThrough(await dialOnce(sshd.settings), { host: '127.0.0.1', port });
  // 100 is SSH_MSG_CHANNEL_FAILURE.
  await waitFor('an answer to a probe', () => /Got 100\/\d+ for keepalive/.test(sshd.log()));
  expect(await text(channel.end('ping'))).toBe('ping');
});

test('a host key that changes at a rekey ends the connection, even under accept-new', async () => {
  const other = await generateKey({ type: 'ecdsa' });
  const { promise: ready, resolve } = Promise.withResolvers();
  const link = await dialOnce({ ...(await startOddServer(resolve)), host_key: null }, machineWith());
  const connection = await ready;
  connection._protocol._hostKeys['ecdsa-sha2-nistp256'] = ssh2.utils.parseKey(other.privateKey);
  connection.rekey();
  expect(await link.lost).toMatchObject({
    code: 'host-key-changed',
    transient: false,
    cause: expect.stringContaining(other.fingerprint),
  });
});
