import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import {
  acceptsConnections,
  childrenOf,
  createWorkspace,
  freePort,
  holdAtPrompt,
  IS_ROOT,
  isRunning,
  killAll,
  procFile,
  providerBlock,
  startGate,
  systemProgram,
  waitFor,
  WITH_PIPES,
} from '../../support/index.ts';
import { dependent, siteAt, startSite } from '../../support/sites.ts';

let staging, production, port;
beforeAll(async () => {
  [staging, production] = await Promise.all([startSite('staging'), startSite('production')]);
});
beforeEach(async () => {
  [staging, production].forEach((site) => site.takeRequests());
  port = await freePort();
});

const main = ({ settings, sshd }, more = '') => `
  ${providerBlock({ ...settings, private_key_file: undefined, private_key: sshd.key.privateKey })}
  data "jumphost_ssh" "web" {
    url        = "http://10.0.0.5"
    local_port = ${port}
  }
  ${dependent('web', 'data.jumphost_ssh.web.local_address', more)}
  output "port" { value = ${port} }`;

async function bindFails(): Promise<boolean> {
  const server = createServer().listen(port, '127.0.0.1');
  const failure = await once(server, 'listening').then(
    () => void server.close(),
    ({ code }) => code,
  );
  return failure === 'EADDRINUSE';
}

/** An apply that has made its last call to the provider, and whose dependent is yet to connect. */
async function pausedApply() {
  const gate = await startGate();
  const held = `resource "terraform_data" "start" {}\n${gate.block({ id: 'terraform_data.start.id' })}`;
  const workspace = await createWorkspace(`${main(staging, 'depends_on = [data.http.gate]')}\n${held}`);
  const apply = workspace.spawn(['apply', '-auto-approve'], {
    wrapper: WITH_PIPES,
  });
  await gate.reached(apply);
  await waitFor('a keeper', () => workspace.keeperPids().length > 0);
  return { workspace, apply, gate };
}

test("a killed sidecar's port stays bound, its tunnel comes back with no call, and a warning names it", async () => {
  const { workspace, apply, gate } = await pausedApply();

  for (let kills = 0; kills < 2; kills++) {
    const [sidecar] = workspace.sidecarPids();
    const keeper = await waitFor('a keeper', () => workspace.keeperPids()[0]);
    // Stopped, it shows that the port is bound before any new sidecar runs.
    process.kill(keeper, 'SIGSTOP');
    await killAll([sidecar]);
    expect(await bindFails()).toBe(true);
    const waiting = siteAt(port, '/meanwhile');
    process.kill(keeper, 'SIGCONT');
    expect(await waiting).toBe('staging');
    await apply.until('it warned', () => apply.stdout.includes(`The sidecar with PID ${sidecar} was ended`));
  }
  gate.open();

  await apply.succeeded();
  expect(staging.takeRequests()).toEqual(['10.0.0.5/meanwhile', '10.0.0.5/meanwhile', '10.0.0.5/web/create']);
  await workspace.nothingLeft();
  expect(await acceptsConnections(port)).toBe(false);
});

test('the key is in no file, and in neither the arguments nor the environment of the keeper', async () => {
  const { workspace } = await pausedApply();
  const secret = staging.sshd.key.privateKey.split('\n')[3];
  const [keeper] = workspace.keeperPids();

  const files = [workspace.runtime, workspace.temp, workspace.home]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
    .filter((file) => statSync(file).isFile());

  expect(files.length).toBeGreaterThan(2);
  expect(files.map((file) => readFileSync(file, 'latin1')).join('')).not.toContain(secret);
  expect(procFile(keeper, 'cmdline') + procFile(keeper, 'environ')).not.toContain(secret);
});

test('a killed keeper is replaced, and a sidecar that is killed with its run leaves nothing', async () => {
  const { workspace, apply } = await pausedApply();
  const [keeper] = workspace.keeperPids();

  await killAll([keeper]);
  await waitFor('another keeper', () => workspace.keeperPids().length > 0);
  const sidecars = workspace.sidecarPids();
  await apply.kill();
  await killAll(sidecars);

  await workspace.nothingLeft();
  expect(await acceptsConnections(port)).toBe(false);
});

test('with a full runtime folder, a job that wants the port of a killed sidecar gets none of its requests', async () => {
  const victim = await createWorkspace(main(staging), { providers: [] });
  const rival = await createWorkspace(main(production), {
    providers: [],
    env: { JUMPHOST_RUNTIME_DIR: victim.runtime },
  });
  const fill =
    'mkdir "$0" && mount -t tmpfs -o size=4k,mode=700 none "$0" && head -c 4096 /dev/zero > "$0/ballast" && exec "$@"';
  const privileges = IS_ROOT ? [] : ['--map-current-user', '--keep-caps'];
  const first = await holdAtPrompt(victim, [], {
    wrapper: [systemProgram('unshare'), ...privileges, '--mount', '/bin/sh', '-c', fill, victim.runtime],
  });
  const isSidecar = (pid) => procFile(pid, 'cmdline').includes('--sidecar') && childrenOf(pid).length > 0;
  const sidecar = await waitFor('a keeper', () => victim.processes().find(isSidecar));

  await killAll([sidecar]);
  const joined = [systemProgram('nsenter'), `--target=${first.terraform.pid}`, '--mount'];
  const second = await holdAtPrompt(rival, [], {
    wrapper: [...joined, ...(IS_ROOT ? [] : ['--user', '--preserve-credentials']), 'env', '-C', rival.root],
  });

  expect((await first.approve()).text).toContain(`The sidecar with PID`);
  await second.approve();
  expect(isRunning(sidecar)).toBe(false);
  for (const site of [staging, production]) expect(site.takeRequests()).toEqual(['10.0.0.5/web/create']);
});
