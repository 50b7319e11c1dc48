import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { readLedgers } from '../../../src/control/ledger.ts';
import { connectForHandoff } from '../../../src/sidecar/ports/handoff.ts';
import { InProcessMachine, startRun } from '../../support/in-process-sidecar.ts';
import { acceptsConnections, freePort, killAll, startTcpTarget, waitFor } from '../../support/index.ts';

let machine, sidecar, owner, port, staging, production;

const startNamed = (name) =>
  startTcpTarget((socket) =>
    socket
      .resume()
      .on('end', () => socket.end())
      .write(name),
  );
/** The name of the target that answers, or the error. */
const reached = (client) =>
  machine
    .connect(port, client)
    .then((socket) => text(socket.end()))
    .catch(() => 'reset');

async function warningsOf(run, from = sidecar) {
  await waitFor(
    'a warning',
    async () => (await from.ask('warnings', { owner: run }), from.warnings.length > 0),
  );
  return from.warnings.map(({ cause, remedy }) => `${cause} ${remedy}`).join('\n');
}

beforeEach(async () => {
  machine = new InProcessMachine();
  [sidecar, owner, port] = await Promise.all([machine.startSidecar('first'), startRun(), freePort()]);
  [staging, production] = await Promise.all([startNamed('staging'), startNamed('production')]);
});

test('a port serves its run and a terminal, but not another user or another run, and closes with its lease', async () => {
  expect(await sidecar.open(port, staging.port, { owner, blockId: 'a' })).toEqual({ port });

  expect([await reached(owner), await reached('terminal')]).toEqual(['staging', 'staging']);
  expect([await reached('another user'), await reached(await startRun())]).toEqual(['reset', 'reset']);

  expect(await warningsOf(owner)).toMatch(/UID 1001 connected to 127.0.0.1:\d+.*JUMPHOST_ACCESS=machine/);
  expect(staging.connections()).toBe(2);
  await sidecar.ask('close', { owner, blockId: 'a', keepsLogin: false });
  expect(await acceptsConnections(port)).toBe(false);
});

test('where the system names no caller, only access = "machine" gets a port', async () => {
  machine.namesCallers = false;

  await expect(sidecar.open(port, staging.port, { owner, blockId: 'a' })).rejects.toMatchObject({
    problem: { code: 'callers-unknown', remedy: expect.stringContaining('access = "machine"') },
  });

  await sidecar.open(port, staging.port, { owner, blockId: 'a', access: 'machine' });
  expect(await reached(owner)).toBe('staging');
});

test('a disputed port leads nowhere until its leases agree', async () => {
  await sidecar.open(port, staging.port, { owner, blockId: 'a', state: 'recorded' });
  await sidecar.open(port, production.port, { owner, blockId: 'b' });

  expect(await reached(owner)).toBe('reset');
  expect(await warningsOf(owner)).toContain('the connection went to neither');

  await sidecar.open(port, production.port, { owner, blockId: 'a' });
  expect(await reached(owner)).toBe('production');
  expect(staging.connections()).toBe(0);
});

test("a deleted block's port goes to a successor that was announced, and to no other block", async () => {
  await sidecar.open(port, staging.port, { owner, blockId: 'a' });
  await sidecar.ask('mark', { owner, blockId: 'a', event: 'deleted' });

  expect(await sidecar.open(port, production.port, { owner, blockId: 'b' })).toMatchObject({
    rule: 'old-dependents-still-need-it',
  });
  expect(await reached(owner)).toBe('staging');

  await sidecar.ask('mark', { owner, blockId: 'a', event: 'successor-ready' });
  await sidecar.open(port, production.port, { owner, blockId: 'b' });
  expect(await reached(owner)).toBe('production');
});

test('a stream that is cut resets its client', async () => {
  await sidecar.open(port, staging.port, { owner, blockId: 'a' });
  const client = await machine.connect(port, owner);
  await once(client, 'data');

  sidecar.streams[0].destroy();

  await expect(text(client)).rejects.toThrow('ECONNRESET');
});

describe('two runs on one port', () => {
  let second, other;
  beforeEach(async () => {
    [second, other] = await Promise.all([machine.startSidecar('second'), startRun()]);
    await sidecar.open(port, staging.port, { owner, blockId: 'a' });
    await second.open(port, production.port, { owner: other, blockId: 'a' });
  });

  test('each go through their own sidecar, also once the one that listens has no run', async () => {
    expect([await reached(owner), await reached(other), await reached('terminal')]).toEqual([
      'staging',
      'production',
      'reset',
    ]);
    expect([sidecar.streams.length, second.streams.length]).toEqual([1, 1]);

    await killAll([owner.pid]);
    await sidecar.ask('share', { listenAddress: { host: '127.0.0.1', port }, ends: [] });

    expect([await reached(other), await reached('terminal')]).toEqual(['production', 'production']);
  });

  test('and a connection is handed over only with the token of the ledger', async () => {
    const [{ head, leases }] = await readLedgers(machine.folder, sidecar.files.name);
    const handOver = async (token) =>
      text((await connectForHandoff({ ...head.handoff, token }, leases()[0].id)).end());

    await expect(handOver('00'.repeat(16))).rejects.toThrow();

    expect(await handOver(head.handoff.token)).toBe('production');
    expect(production.connections()).toBe(1);
  });
});
