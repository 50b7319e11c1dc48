// The provider has no key in these tests, unless one says so. Only `ssh -M` can log in.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, readdirSync, renameSync, symlinkSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { RouteDialer } from '../../../src/dial/dialer.ts';
import { LEGS } from '../../../src/legs/kinds.ts';
import { problemOf } from '../../../src/model/problem.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { HostKeyWitness } from '../../../src/sidecar/host-keys.ts';
import { Relay } from '../../../src/sidecar/relay.ts';
import { Child } from '../../support/child.ts';
import { configureGate, startControlMaster } from '../../support/control-master.ts';
import { connectThrough, dialerFor, dialOnce, dialProblem, echoThrough } from '../../support/dialling.ts';
import { faultsBefore } from '../../support/fault-proxy.ts';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  holdAtPrompt,
  onCleanUp,
  pinnedProgram,
  program,
  providerBlock,
  ROOT,
  startEchoTarget,
  startSshd,
  startTcpTarget,
  waitFor,
} from '../../support/index.ts';
import { machineWith, refusal, writeFiles } from '../../support/machine.ts';
import { IS_ROOT } from '../../support/private-system.ts';
import { answerTransfer, arrivalOf, depositBytes } from '../../support/traffic.ts';

const GATE = { hostname: 'gate' };
const local = (port) => ({ host: '127.0.0.1', port });
const giveKey = (home) => writeFiles(home, { '.ssh/id_ed25519': sshd.key.privateKey });
let sshd;

beforeAll(async () => void (sshd = await startSshd()));

async function withMaster(
  lines = '',
  { ssh = pinnedProgram('ssh'), port = sshd.port, args = ['gate'] } = {},
) {
  const machine = machineWith();
  configureGate(machine.home, sshd, lines, port);
  const master = await startControlMaster(await ssh, machine.home, sshd, args);
  return { machine, master, logins: sshd.logins() };
}

async function relayTo(stream) {
  const accepted = Promise.withResolvers();
  const { port } = await startTcpTarget(accepted.resolve);
  const client = connect({ ...local(port), allowHalfOpen: true }).on('error', () => undefined);
  return { client, relay: new Relay(await accepted.promise, stream, { sent: 0, received: 0 }) };
}

describe.each([
  ["the system's", program],
  ['the current', pinnedProgram],
])('through a master of %s ssh', (_, find) => {
  const start = (options = {}) => withMaster('', { ssh: find('ssh'), ...options });

  test('connections carry any bytes, and a refused or abandoned one does the master no harm', async () => {
    const { machine, master, logins } = await start();
    const [link, echo] = [await dialOnce(GATE, machine), await startEchoTarget()];
    const messages = [randomBytes(5_000_000), ...Array.from({ length: 150 }, () => randomBytes(3))];

    const echoes = await Promise.all(
      messages.map(async (message) => buffer((await connectThrough(link, local(echo.port))).end(message))),
    );
    const refused = await refusal(connectThrough(link, local(await freePort())));
    sshd.freeze();
    await expect(connectThrough(link, local(echo.port), AbortSignal.timeout(100))).rejects.toThrow();
    await link.close();
    sshd.thaw();

    expect(echoes.every((bytes, index) => bytes.equals(messages[index]))).toBe(true);
    expect(refused).toMatchObject({ code: 'target-unreachable', tunnelSetting: 'target' });
    expect(await echoThrough(await dialOnce(GATE, machine))).toBe('ping');
    expect([master.child.running, sshd.logins()]).toEqual([true, logins]);
    expect(readdirSync(machine.home)).toHaveLength(['.ssh', master.socket].length);
  });

  test('closing delivers an upload to a slow target, and says so if it cannot', async () => {
    const wire = await faultsBefore(sshd.port);
    const { machine } = await start({ port: wire.port });
    const { port } = await startTcpTarget(answerTransfer);
    const arrived = arrivalOf(1);
    const link = await dialOnce(GATE, machine);
    (await connectThrough(link, local(port))).end(
      depositBytes({ seed: 1, up: 800_000, targetBytesPerSecond: 2e6 }),
    );
    await link.close();
    wire.reset();
    expect(await arrived).toBe('complete');

    const stalling = await faultsBefore(sshd.port);
    const stalled = await dialOnce(
      { ...GATE, connect_timeout: '1s' },
      (await start({ port: stalling.port })).machine,
    );
    const stream = await connectThrough(stalled, local(port));
    stalling.stall();
    stream.end(depositBytes({ seed: 2, up: 1000 }));
    expect(await stalled.close().catch(problemOf)).toMatchObject({ code: 'bytes-lost' });
  });

  test('a lost master is an error and never an end, and the next dial logs in as usual', async () => {
    const wire = await faultsBefore(sshd.port);
    const { machine, logins } = await start({ port: wire.port });
    const dialer = await dialerFor(GATE, machine);
    const link = await dialer.dial();
    const stream = await connectThrough(link, local((await startEchoTarget()).port));
    const rest = text(stream);

    wire.end();

    await expect(rest).rejects.toThrow();
    expect((await link.lost).cause).toMatch(/ControlMaster .* has ended/);
    giveKey(machine.home);
    expect(await echoThrough(await dialer.dial())).toBe('ping');
    expect(sshd.logins()).toBe(logins + 1);
  });

  test('a reverse forward works, keeps its port from another job, and ends with the link', async () => {
    const { machine } = await start();
    const [link, other] = [await dialOnce(GATE, machine), await dialOnce(GATE, machine)];
    const address = local(await freePort());
    const listen = (one) => one.listen(address, (stream) => stream.pipe(stream), AbortSignal.timeout(30_000));

    await listen(link);

    expect(await refusal(listen(other))).toMatchObject({ code: 'remote-listen-refused' });
    expect(await exchange(address.port, 'ping')).toBe('ping');
    await link.close();
    await waitFor('the port to close', async () => !(await acceptsConnections(address.port)));
  });
});

test('bytes that follow the end of the target are reported, save for a goodbye', async () => {
  const link = await dialOnce(GATE, (await withMaster()).machine);
  const { port } = await startTcpTarget((socket) => socket.resume().end('answer'));
  const failures = [];
  for (const late of ['bye', 'x'.repeat(1000)]) {
    const stream = await connectThrough(link, local(port));
    const { client, relay } = await relayTo(stream);
    await once(client.resume(), 'end');
    client.end(late);
    failures.push((await relay.ended) && problemOf(stream.errored).code);
  }
  expect(failures).toEqual([undefined, 'bytes-lost']);
});

test('an upload that the master drops is reported, also if the target has answered a part', async () => {
  const link = await dialOnce(GATE, (await withMaster()).machine);
  const { port } = await startTcpTarget((socket) => socket.once('readable', () => socket.end('enough')));
  const stream = await connectThrough(link, local(port));

  stream.resume().end(Buffer.alloc(30_000_000));

  expect(await once(stream, 'close').catch(problemOf)).toMatchObject({ code: 'bytes-lost' });
});

test("Node's internal pipes are used with no warning, and without them the provider logs in as usual", async () => {
  const { machine, logins } = await withMaster();
  giveKey(machine.home);
  const run = (prelude) => {
    writeFiles(machine.home, { 'prelude.cjs': prelude });
    const options = ['--pending-deprecation', '--require', join(machine.home, 'prelude.cjs')];
    const argv = [process.execPath, ...options, join(ROOT, 'build/bundle.cjs'), 'check', 'gate'];
    return new Child(argv, { env: machine.env }).finished;
  };

  expect([await run(''), sshd.logins()]).toMatchObject([{ code: 0, stderr: '' }, logins]);
  expect([await run('delete process.binding'), sshd.logins()]).toMatchObject([
    { code: 0, stderr: '' },
    logins + 1,
  ]);
});

test('a master reaches a Unix socket, and gives way to a login where it does not', async () => {
  const { machine } = await withMaster();
  const socketPath = join(machine.home, 'service');
  const server = createServer((socket) => socket.end('hello')).listen(socketPath);
  onCleanUp(() => server.close());
  const dialer = await dialerFor(GATE, machine);
  const link = await dialer.dial();

  expect(await text(await connectThrough(link, { socketPath }))).toBe('hello');

  expect(await refusal(connectThrough(link, { socketPath: '/no/such' }))).toMatchObject({
    code: 'connection-lost',
  });
  expect((await refusal(dialer.dial())).cause).toMatch(
    /ControlMaster .* not used: it did not reach \/no\/such/,
  );
});

test('a master whose connection has gone silent is given up, and passed over', async () => {
  const wire = await faultsBefore(sshd.port);
  const { machine } = await withMaster('', { port: wire.port });
  const settings = { ...GATE, keepalive_interval: '100ms', connect_timeout: '2s' };
  const link = await dialOnce(settings, machine);
  const dialer = await dialerFor(settings, machine);

  wire.stall();

  expect((await refusal(connectThrough(link, local(sshd.port)))).code).toBe('connection-lost');
  expect((await link.lost).cause).toContain('stopped answering');
  const cancel = new AbortController();
  const dialled = dialer.dial(cancel.signal).catch(() => undefined);
  await waitFor('a connection of its own', () => wire.accepted === 2);
  cancel.abort();
  await dialled;
  expect(dialer.log.join()).toContain('not used: the server does not answer it');
});

test("a jump host's master carries the next login, and the host's own master needs no jump", async () => {
  const inner = await startSshd();
  const { machine, logins } = await withMaster(`
    Host inner
      HostName localhost
      Port ${inner.port}
      ProxyJump gate
      IdentityFile ${inner.key.file}
      StrictHostKeyChecking accept-new
      ControlPath \${HOME}/inner`);

  expect(await echoThrough(await dialOnce({ hostname: 'inner' }, machine))).toBe('ping');
  expect([sshd.logins(), inner.logins()]).toEqual([logins, 1]);

  await startControlMaster(await pinnedProgram('ssh'), machine.home, inner, ['inner']);
  const dialer = await dialerFor({ hostname: 'inner' }, machine);
  expect(await echoThrough(await dialer.dial())).toBe('ping');
  expect([sshd.logins(), inner.logins(), dialer.log.length]).toEqual([logins, 2, 1]);
});

test('a master is not used where it might be another login or another place', async () => {
  const { machine } = await withMaster();
  const { home } = machine;
  const stranger = await startSshd();
  const cases = [
    [{ host_key: stranger.hostKey.publicKey }, /host_key/],
    [{ known_hosts_file: join(home, '.ssh/known_hosts') }, /known_hosts_file/],
    [{ private_key_file: stranger.key.file }, /credentials/],
    [{ password: 'mine' }, /credentials/],
    [{ via: [stranger.settings] }, /another way/],
    [{ proxy_command: ['/bin/false'] }, /another way/],
  ];
  for (const [settings, reason] of cases)
    expect((await dialProblem({ ...GATE, ...settings }, machine)).cause).toMatch(
      new RegExp(`not used: .*${reason.source}`),
    );

  const socket = join(
    home,
    readdirSync(home).find((name) => name !== '.ssh'),
  );
  renameSync(socket, join(home, '127.0.0.1'));
  const byHost = `ControlPath ${home}/%h`;
  const configs = [
    [byHost, { username: 'other' }, /no %r/],
    [byHost, { port: stranger.port }, /no %p/],
    [`Host *\nControlPath ${home}/127.0.0.1`, {}, /several hosts/],
    [`${byHost}\nHost dev\nHostName 127.0.0.1\nProxyJump elsewhere`, {}, /line 4 names the same address/],
    [`${byHost}\nHost dev\nHostName 127.0.0.1\nPort 2222`, {}, /line 4 names the same address/],
    [`${byHost}\nStrictHostKeyChecking no`, {}, /even if the host key has changed/],
    [`${byHost}\nUserKnownHostsFile /dev/null`, { host_key_policy: 'strict' }, /has to be checked/],
  ];
  for (const [lines, settings, reason] of configs) {
    configureGate(home, sshd, lines);
    expect((await dialProblem({ ...GATE, ...settings }, machine)).cause).toMatch(
      new RegExp(`not used: .*${reason.source}`),
    );
  }

  configureGate(home, sshd, `ControlPath ${home}/link`);
  symlinkSync(join(home, '127.0.0.1'), join(home, 'link'));
  expect((await dialProblem(GATE, machine)).code).toBe('login-refused');
  configureGate(home, sshd, byHost);
  expect(await echoThrough(await dialOnce(GATE, machine))).toBe('ping');
  // Only root can give a file away. Any other user has no such socket to try.
  if (IS_ROOT) chownSync(join(home, '127.0.0.1'), 65534, 65534);
  else renameSync(join(home, '127.0.0.1'), join(home, 'gone'));
  expect((await dialProblem(GATE, machine)).code).toBe('login-refused');
});

test("a run that remembers a key cannot join a master's login to a host that known_hosts lacks", async () => {
  const { machine } = await withMaster();
  writeFiles(machine.home, { '.ssh/known_hosts': '' });
  const keyWitness = new HostKeyWitness(() => []);
  const observer = { keyWitness, log: () => undefined, warn: () => undefined };
  const route = await resolveRoute(GATE, 'bastion', machine);
  const link = await new RouteDialer(route, LEGS, observer).dial(AbortSignal.timeout(60_000));
  onCleanUp(() => link.close());

  keyWitness.checkAlone({ keys: {} });

  const keys = { [`[127.0.0.1]:${sshd.port}`]: sshd.hostKey.publicKey };
  expect(() => keyWitness.checkAlone({ keys })).toThrow('cannot show its key');
});

test('Terraform plans and applies on the login of a master, unless the state has a key that ssh did not check', async () => {
  const echo = await startEchoTarget();
  const workspace = await createWorkspace(`
    ${providerBlock(GATE)}
    resource "jumphost_ssh" "echo" { port = ${echo.port} }
    output "port" { value = jumphost_ssh.echo.local_port }
  `);
  configureGate(workspace.home, sshd);
  const { child } = await startControlMaster(await pinnedProgram('ssh'), workspace.home, sshd);
  const logins = sshd.logins();

  const apply = await holdAtPrompt(workspace);
  expect(await exchange(apply.port(), 'ping')).toBe('ping');
  expect((await apply.approve()).text).not.toContain('Warning');
  await waitFor('the sidecar to end', () => workspace.sidecarPids().length === 0);
  expect([child.running, sshd.logins()]).toEqual([true, logins]);

  // A login of the provider's own puts the key into the state.
  giveKey(workspace.home);
  configureGate(workspace.home, sshd, 'ControlPath none');
  await workspace.apply();
  configureGate(workspace.home, sshd, 'UserKnownHostsFile /dev/null');
  const before = sshd.logins();
  await workspace.plan();
  expect(sshd.logins()).toBe(before + 1);
});
