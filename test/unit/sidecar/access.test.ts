import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { identify } from '../../../src/system/processes/processes.ts';
import { checkAccess } from '../../../src/sidecar/access/check.ts';
import { rowsOfPeer } from '../../../src/sidecar/access/sockets.ts';
import { IS_ROOT, onCleanUp, serve } from '../../support/index.ts';

let server, port, owner;

beforeEach(async () => {
  server = createServer({ allowHalfOpen: true, pauseOnConnect: true });
  [{ port }, owner] = await Promise.all([serve(server), identify(process.pid)]);
});

/** The server's end of a connection from a child process. */
async function fromChild(options = {}) {
  const script = `exec 3<>/dev/tcp/127.0.0.1/${port}; read -r line`;
  const child = spawn('/bin/bash', ['--norc', '-c', script], { cwd: '/', ...options });
  onCleanUp(() => child.kill('SIGKILL'));
  return { socket: (await once(server, 'connection'))[0], child };
}

const check =
  (socket, ...leases) =>
  () =>
    checkAccess(socket, leases, 'the port');

test('user refuses another user, and names the UID', async () => {
  // Only root can start a program as another user; anyone else can play the other user itself.
  const { socket } = await fromChild(IS_ROOT ? { uid: 65534, gid: 65534 } : {});
  const uid = IS_ROOT ? 65534 : process.getuid();
  const geteuid = jest.spyOn(process, 'geteuid');
  onCleanUp(() => geteuid.mockRestore());

  geteuid.mockReturnValue(uid + 1);
  expect(check(socket, { access: 'user', owner })).toThrow(`UID ${uid} connected to the port`);
  geteuid.mockReturnValue(uid);
  expect(check(socket, { access: 'user', owner })).not.toThrow();
});

test('a client that has closed its socket does not pass for root', async () => {
  const client = connect(port, '127.0.0.1');
  const [[socket]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  expect(check(socket, { access: 'user', owner })).not.toThrow();

  await once(client.destroy(), 'close');

  expect(check(socket, { access: 'user', owner })).toThrow('left at once');
});

test('run admits a descendant, but not for a later process with the same PID, or for another run', async () => {
  const [{ socket }, other] = [await fromChild(), await fromChild()];
  const otherRun = { access: 'run', owner: await identify(other.child.pid) };

  expect(check(socket, { access: 'run', owner })).not.toThrow();
  expect(check(socket, { access: 'run', owner: { ...owner, startedAt: '1' } })).toThrow('"run" admits only');
  expect(check(socket, otherRun)).toThrow('"run" admits only');
  expect(check(socket, otherRun, { access: 'run', owner })).not.toThrow();
  expect(check(socket, otherRun, { access: 'machine', owner })).not.toThrow();
});

test('an IPv6 client is looked up as the kernel prints it', () => {
  const ends = { localAddress: '::1', localPort: 20_000, remoteAddress: 'fd00::a:5', remotePort: 443 };
  expect(rowsOfPeer(ends)).toEqual([
    ['tcp6', ' 000000FD000000000000000005000A00:01BB 00000000000000000000000001000000:4E20 '],
  ]);
});
