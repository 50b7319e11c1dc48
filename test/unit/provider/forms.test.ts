// The three forms, from Terraform's calls to the bytes on the port. The sidecar is the real one, in this process.
import { text } from 'node:stream/consumers';
import { startSidecar } from '../../../src/control/start.ts';
import { UNKNOWN } from '../../../src/model/schema.ts';
import { InProcessPlugin } from '../../support/in-process-plugin.ts';
import { InProcessMachine, startRun } from '../../support/in-process-sidecar.ts';
import { freePort, startTcpTarget, waitFor } from '../../support/index.ts';

jest.mock('../../../src/control/start.ts');
jest.mock('../../../src/plugin/log.ts');

const BASTION = { hostname: 'bastion.test', username: 'me' };
const PASSWORD = 'the password of a test';
const WITH_SECRET = { bastion: { ...BASTION, password: PASSWORD } };
let machine, run, plugin, staging, production;

/** The settings of a tunnel to a server that answers with `name`. */
async function startNamed(name) {
  const { port } = await startTcpTarget((socket) => socket.resume().end(name));
  return { hostname: '127.0.0.1', port };
}

/** The name of the target that a dependent of the run reaches. */
const reached = async ({ local_port }) => text((await machine.connect(local_port, run)).end());

/** A reset counts as open: only a port that nothing listens on refuses. */
const isOpen = (port) =>
  machine.connect(port, 'terminal').then(
    (socket) => Boolean(socket.destroy()),
    ({ code }) => code !== 'ECONNREFUSED',
  );

/** Ends the run, and starts another with this provider block. */
async function nextRun(settings = BASTION, version?) {
  if (run) await machine.endRun(run);
  run = await startRun();
  plugin = new InProcessPlugin(run, 'jumphost_ssh');
  await plugin.configure(settings, version);
}

const create = async (config) => plugin.apply(config, await plugin.plan(config));

beforeEach(async () => {
  machine = new InProcessMachine();
  process.env.JUMPHOST_RUNTIME_DIR = machine.folder;
  jest.mocked(startSidecar).mockImplementation((files) => machine.startSidecarWith(files));
  [staging, production] = await Promise.all([startNamed('staging'), startNamed('production')]);
  run = undefined;
  await nextRun();
});

describe('the data source', () => {
  test('leads to its target, and each target has a port of its own', async () => {
    const [first, second] = [await plugin.readData(staging), await plugin.readData(production)];

    expect([await reached(first), await reached(second)]).toEqual(['staging', 'production']);
    expect(first.local_address).toBe(`127.0.0.1:${first.local_port}`);
    expect(plugin.warnings).toEqual([]);
  });

  test("gives the target's own address when it is not enabled", async () => {
    const values = await plugin.readData({ ...staging, enabled: false });
    expect(values).toMatchObject({ local_address: `127.0.0.1:${staging.port}` });
  });

  test('refuses a provider block that is unknown', async () => {
    await nextRun({ hostname: UNKNOWN });
    await expect(plugin.readData(staging)).rejects.toThrow('known only after apply');
  });

  test('keeps a secret out of the state, unless it may store it', async () => {
    const values = await plugin.readData({ ...staging, ...WITH_SECRET });
    expect(await reached(values)).toBe('staging');
    expect(JSON.stringify(values)).not.toContain(PASSWORD);

    const stored = await plugin.readData({ ...production, ...WITH_SECRET, store_secrets: true });
    expect(stored.bastion.password).toBe(PASSWORD);
  });
});

describe('the ephemeral resource', () => {
  test('leads to its target until it is closed', async () => {
    const local_port = await freePort();
    const opened = await plugin.openEphemeral({ ...staging, local_port });
    expect(await reached(opened.values)).toBe('staging');

    await plugin.closeEphemeral(opened);
    expect(await isOpen(local_port)).toBe(false);
  });

  test('only reserves a port while its settings are unknown, and warns', async () => {
    await nextRun({ hostname: UNKNOWN });
    const { values } = await plugin.openEphemeral(staging);

    expect(await isOpen(values.local_port)).toBe(true);
    expect(plugin.warnings).toEqual([expect.stringContaining('reserved but leads nowhere')]);
  });
});

describe('the resource', () => {
  test('forwards while it is planned, and the apply keeps that port', async () => {
    const planned = await plugin.plan(staging);
    expect(planned.values.id).toBe(UNKNOWN);
    expect(await reached(planned.values)).toBe('staging');

    const { values } = await plugin.apply(staging, planned);
    expect(values).toMatchObject({ id: expect.any(String), local_port: planned.values.local_port });
    expect(await reached(values)).toBe('staging');
  });

  test('closes with its run, is reopened by the next refresh, and plans no change', async () => {
    const config = { ...staging, local_port: await freePort() };
    const state = await create(config);
    await nextRun();
    await waitFor('the port to close', async () => !(await isOpen(config.local_port)));

    const refreshed = await plugin.read(state);
    expect(await reached(state.values)).toBe('staging');
    expect((await plugin.plan(config, refreshed)).values).toEqual(state.values);
  });

  test('gets a new port for a new target, and the old port still leads to the old one', async () => {
    const state = await create(staging);
    await nextRun();
    const refreshed = await plugin.read(state);

    const { values } = await plugin.apply(production, await plugin.plan(production, refreshed), refreshed);
    expect(values.id).toBe(state.values.id);
    expect([await reached(state.values), await reached(values)]).toEqual(['staging', 'production']);
  });

  test('keeps its port after it is deleted, until the run ends', async () => {
    const state = await create({ ...staging, local_port: await freePort() });
    await nextRun();
    const refreshed = await plugin.read(state);

    expect((await plugin.apply(null, await plugin.plan(null, refreshed), refreshed)).values).toBeNull();
    expect(await reached(state.values)).toBe('staging');
    await nextRun();
    await waitFor('the port to close', async () => !(await isOpen(state.values.local_port)));
  });

  test('plans unknown outputs for an unknown target', async () => {
    const { values } = await plugin.plan({ ...staging, hostname: UNKNOWN });
    expect([values.id, values.local_port, values.local_address]).toEqual([UNKNOWN, UNKNOWN, UNKNOWN]);
  });

  test('reserves a port and plans it while only the bastion is unknown', async () => {
    await nextRun({ hostname: UNKNOWN });
    const { values } = await plugin.plan({ hostname: 'db.internal', port: 5432 });

    expect(values).toMatchObject({ id: UNKNOWN, local_port: expect.any(Number) });
    expect(await isOpen(values.local_port)).toBe(true);
  });

  test('keeps a secret out of the plan and the state, and takes it from the configuration in the next run', async () => {
    const config = { ...staging, ...WITH_SECRET };
    const planned = await plugin.plan(config);
    const state = await plugin.apply(config, planned);
    expect(JSON.stringify([planned, state])).not.toContain(PASSWORD);
    expect(JSON.parse(state.values.resume).withheld).toEqual(['bastion.password']);

    await nextRun();
    expect((await plugin.plan(config, await plugin.read(state))).values).toEqual(state.values);
    expect(await reached(state.values)).toBe('staging');
  });

  test('refuses a secret where the core has no write-only arguments', async () => {
    await nextRun(BASTION, '1.10.3');
    await expect(plugin.plan({ ...staging, ...WITH_SECRET })).rejects.toThrow('would hold a secret');
  });
});
