import { rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { openDescriptors } from '../../support/held-tunnels.ts';
import {
  acceptsConnections,
  createWorkspace,
  freePort,
  generateKey,
  holdAtPrompt,
  isolateExcept,
  isRunning,
  hcl,
  onCleanUp,
  providerBlock,
  scratchFolder,
  waitFor,
} from '../../support/index.ts';
import { dependent, SITE_PROXY, siteAt, startGateway, startSite, underOneName } from '../../support/sites.ts';

let staging, production, oneName, machine;
beforeAll(async () => {
  [staging, production] = await Promise.all([startSite('staging'), startSite('production')]);
  oneName = underOneName([staging, production]);
});
beforeEach(() => {
  [staging, production].forEach((site) => site.takeRequests());
  machine = undefined;
});

/** A root on the same machine as the test's others: it has their runtime folder. */
async function job(main, env = {}) {
  const workspace = await createWorkspace(main, { providers: [], env: { ...machine, ...env } });
  // As in a shell. Node would give it a socket, which no other process can open.
  workspace.wrapper = ['bash', '--norc', '-c', 'exec "$@" 2> >(cat >&2)', 'bash'];
  machine ??= { JUMPHOST_RUNTIME_DIR: workspace.runtime };
  return workspace;
}

const tunnel = (form, more = '', round = 1) => `
  ${form} "jumphost_ssh" "web" {
    url = "http://10.0.0.5"
    ${more}
  }
  locals { web = ${form === 'data' ? 'data.' : ''}jumphost_ssh.web }
  ${dependent('web', 'local.web.local_address', `triggers_replace = ${round}`)}
  output "port" { value = local.web.local_port }
  output "round" { value = ${round} }`;

/** The same for every job; the variable SITE says where it leads. */
const throughProxy = (more = {}) => providerBlock({ ...oneName, proxy_command: SITE_PROXY, ...more });
const at = (site) => ({ SITE: site.gate, JUMPHOST_PRIVATE_KEY_FILE: site.sshd.key.file });

test('a root whose bastion is in the environment is destroyed at its own site while another applies', async () => {
  const root = ({ settings }) =>
    job(tunnel('data'), {
      JUMPHOST_HOSTNAME: settings.hostname,
      JUMPHOST_PORT: String(settings.port),
      JUMPHOST_PRIVATE_KEY_FILE: settings.private_key_file,
    });
  const [other, leaving] = [await root(production), await root(staging)];
  await leaving.apply();

  const apply = await holdAtPrompt(other);
  await leaving.destroy();
  await apply.approve();

  expect(staging.takeRequests()).toEqual(['10.0.0.5/web/create', '10.0.0.5/web/destroy']);
  expect(production.takeRequests()).toEqual(['10.0.0.5/web/create']);
});

describe('units that differ in their folder and environment', () => {
  let units, port;
  const configure = (round) =>
    Promise.all(units.map((unit) => unit.write(throughProxy() + tunnel('resource', '', round))));

  beforeEach(async () => {
    units = [];
    for (const UNIT of ['a', 'b', 'c']) units.push(await job('', { ...at(staging), UNIT }));
    await configure(1);
    await units[0].apply();
    ({ port } = units[0].outputs());
    for (const unit of units) await unit.write({ 'terraform.tfstate': units[0].state() });
    await configure(2);
    staging.takeRequests();
  });

  test('share a recorded port, each on its own login, and end in any order', async () => {
    const logins = staging.sshd.logins();
    const first = await holdAtPrompt(units[0]);
    const [listener] = units[0].sidecarPids();
    const [second, third] = await Promise.all([holdAtPrompt(units[1]), holdAtPrompt(units[2])]);
    expect(staging.sshd.logins() - logins).toBe(3);

    await first.approve();
    await waitFor("the first unit's login to end", () => staging.sshd.sessions() === 2);
    // As a CI system does at the end of a job.
    await units[0].killWithKeepers([listener]);
    await waitFor('another sidecar to listen', () => acceptsConnections(port));
    await third.approve();
    await second.approve();

    expect(staging.takeRequests().filter((request) => request.includes('/web/'))).toHaveLength(6);
    await units[0].nothingLeft();
    expect(await acceptsConnections(port)).toBe(false);
  });

  test('apply saved plans all at once', async () => {
    await Promise.all(units.map((unit) => unit.plan('-out=plan')));

    await Promise.all(units.map((unit) => unit.apply('plan')));

    expect(staging.takeRequests()).toHaveLength(6);
  });
});

describe('two jobs on one port', () => {
  const onPort = async (more = {}) => throughProxy(more) + tunnel('data', `local_port = ${await freePort()}`);

  function expectEachAtItsOwn(...sites) {
    for (const site of sites) expect(site.takeRequests()).toEqual(['10.0.0.5/web/create']);
  }

  test('each reach their own site, though only an inherited variable differs and both have one host key', async () => {
    const clone = await startSite('clone', staging.sshd.hostKey);
    clone.sshd.authorize([staging.sshd.key.publicKey]);
    const main = await onPort();
    const jobs = [await job(main, at(staging)), await job(main, { ...at(staging), SITE: clone.gate })];
    const applies = [await holdAtPrompt(jobs[0]), await holdAtPrompt(jobs[1])];

    // A terminal belongs to neither.
    await expect(siteAt(applies[0].port())).rejects.toThrow(/ECONNRESET/);
    const results = await Promise.all(applies.map((apply) => apply.approve()));

    expectEachAtItsOwn(staging, clone);
    for (const { text } of results)
      expect(text).toContain('several runs have tunnels of their own on that port');
    await jobs[0].nothingLeft();
  });

  test('each reach their own site behind a gateway that picks it by their key', async () => {
    const gateway = await startGateway([staging, production]);
    const main = providerBlock(gateway) + tunnel('resource');
    const jobs = [await job(main, at(staging)), await job(main, at(production))];
    const applies = [await holdAtPrompt(jobs[0]), await holdAtPrompt(jobs[1])];

    await Promise.all(applies.map((apply) => apply.approve()));

    expect(applies[0].port()).toBe(applies[1].port());
    expectEachAtItsOwn(staging, production);
  });

  test("do not borrow each other's login, and one goes on when the other's key is withdrawn", async () => {
    const [main, key] = [await onPort(), await generateKey()];
    const withKey = { ...at(staging), JUMPHOST_PRIVATE_KEY_FILE: key.file };
    const [first, second] = [await job(main, withKey), await job(main, at(staging))];
    staging.sshd.authorize([staging.sshd.key.publicKey, key.publicKey]);
    const applies = [await holdAtPrompt(first), await holdAtPrompt(second)];

    staging.sshd.authorize([staging.sshd.key.publicKey]);
    staging.sshd.dropSessions();

    await applies[1].approve();
    expectEachAtItsOwn(staging);
    await expect(applies[0].approve()).rejects.toThrow(/The bastion refused the login/);
    expect(staging.takeRequests()).toEqual([]);
  });

  test.each(['SIGKILL', 'SIGTERM'])(
    'see a reset and a warning if the sidecar that listens gets %s',
    async (signal) => {
      const port = await freePort();
      const holder = await job(throughProxy() + tunnel('data', `local_port = ${port}`), at(staging));
      await holdAtPrompt(holder);
      const [listener] = holder.sidecarPids();
      const waitForEnd = `
      const socket = require('node:net').connect(${port}, '127.0.0.1');
      socket.on('data', () => console.log('OPEN')).on('end', () => console.log('CLEAN END'));
      socket.on('error', ({ code }) => console.log('CUT', code)).write('GET /kept HTTP/1.1\\r\\nHost: web\\r\\n\\r\\n');`;
      const guest = await job(
        `${throughProxy() + tunnel('data', `local_port = ${port}`)}
      resource "terraform_data" "client" {
        provisioner "local-exec" {
          interpreter = ${hcl([process.execPath, '--input-type=commonjs', '--eval'])}
          command     = ${hcl(waitForEnd)}
          quiet       = true
        }
      }`,
        at(production),
      );
      const [keeper] = holder.keeperPids();
      const apply = guest.spawn(['apply', '-auto-approve']);
      await apply.until('the client was answered', () => apply.stdout.includes('(local-exec): OPEN'));
      await apply.until('the keeper had the connection', () =>
        holder.keeperPids().some((pid) => pid !== keeper && openDescriptors(pid) > 6),
      );

      process.kill(listener, signal);

      const { text } = await apply.succeeded();
      expect(text).toContain('(local-exec): CUT ECONNRESET');
      expect(text).toContain(`The sidecar with PID ${listener} was ended`);
    },
  );

  test("do not inherit the port of each other's killed sidecar", async () => {
    const main = throughProxy() + tunnel('data');
    const [first, second] = [await job(main, at(staging)), await job(main, at(production))];
    const victim = await holdAtPrompt(first);
    await first.killWithKeepers();
    const other = await holdAtPrompt(second);

    await victim.approve();
    await other.approve();

    expect(other.port()).toBe(victim.port());
    expectEachAtItsOwn(staging, production);
  });
});

describe("an address that a dependent has kept, while another job's tunnel has that port,", () => {
  async function expectNeverProduction(leaving, ...args) {
    const { code, text } = await leaving.run(args);
    const asked = staging.takeRequests();
    expect(production.takeRequests()).toEqual([]);
    if (code === 0) expect(asked).toContain('10.0.0.5/web/destroy');
    else expect(text).toContain('its address is an old one');
  }

  async function appliedBesideProduction(form) {
    const main = throughProxy() + tunnel(form);
    const [leaving, other] = [await job(main, at(staging)), await job(main, at(production))];
    await leaving.apply();
    staging.takeRequests();
    expect((await holdAtPrompt(other)).port()).toBe(leaving.outputs().port);
    return leaving;
  }

  test.each([
    ['data', []],
    ['data', ['-refresh=false']],
    ['resource', []],
    ['resource', ['-refresh=false']],
  ])('is not destroyed there, with a %s block and the options %j', async (form, options) => {
    await expectNeverProduction(await appliedBesideProduction(form), 'destroy', '-auto-approve', ...options);
  });

  test.each(['data', 'resource'])('is not destroyed there after its %s block got a name', async (form) => {
    const leaving = await appliedBesideProduction(form);
    await leaving.write(throughProxy() + tunnel(form, 'name = "staging"'));

    await expectNeverProduction(leaving, 'destroy', '-auto-approve');
  });
});

test("another job's stopped sidecar holds up no destroy, not even over the same route", async () => {
  const HOME = scratchFolder();
  const main = (name) => providerBlock(staging.settings) + tunnel('resource', `name = "${name}"`);
  const [stopped, leaving] = [await job(main('stopped'), { HOME }), await job(main('leaving'), { HOME })];
  await leaving.apply();
  await stopped.nothingLeft();
  await holdAtPrompt(stopped);
  const [sidecar] = stopped.sidecarPids();
  const [socket] = stopped.runtimeFiles('.sock');
  process.kill(sidecar, 'SIGSTOP');
  // Whoever asks it anything would wait. In its place, this one counts them.
  rmSync(socket);
  let asked = 0;
  const counter = createServer((client) => client.on('error', () => {}) && asked++).listen(socket);
  onCleanUp(() => counter.close());

  await leaving.destroy();

  expect(asked).toBe(0);
  expect(isRunning(sidecar)).toBe(true);
  expect(staging.takeRequests()).toEqual(['10.0.0.5/web/create', '10.0.0.5/web/destroy']);
});

test('containers that share HOME and the runtime folder, but not the network, have a sidecar each', async () => {
  const env = { HOME: scratchFolder() };
  const main = providerBlock(staging.settings) + tunnel('data');
  const containers = [await job(main, env), await job(main, env)];
  for (const container of containers) container.wrapper = await isolateExcept(staging.settings.port);

  const applies = [await holdAtPrompt(containers[0]), await holdAtPrompt(containers[1])];

  expect(containers[0].sidecarPids()).toHaveLength(2);
  expect(applies[0].port()).toBe(applies[1].port());
  for (const apply of applies) await apply.approve();
  expect(staging.takeRequests()).toEqual(['10.0.0.5/web/create', '10.0.0.5/web/create']);
});
