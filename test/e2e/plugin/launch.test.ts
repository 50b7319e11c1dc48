import { existsSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  Child,
  childrenOf,
  createWorkspace,
  EXECUTABLE,
  isRunning,
  killAll,
  onCleanUp,
  providerBlock,
  scratchFolder,
  startHttpTarget,
  startSshd,
  waitFor,
} from '../../support/index.ts';
import { COOKIE, launchPlugin, tlsIdentity } from '../../support/plugin-client.ts';

const SERVING = { status: 'SERVING' };
const WITHOUT_NETWORK = ['unshare', '--map-current-user', '--net'];
const PING = { service: 'plugin' };

async function httpThroughTunnel() {
  const [sshd, web] = await Promise.all([startSshd(), startHttpTarget('hello')]);
  return `
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "web" { url = "${web.url}" }
    data "http" "page" { url = data.jumphost_ssh.web.local_url }
    output "body" { value = data.http.page.response_body }
  `;
}

test('only the holder of the certificate given at launch is served', async () => {
  const { handshake, call, connectAs } = await launchPlugin();
  const [socket, unpadded] = [/\/plugin-\w+\/grpc$/, /^[A-Za-z0-9+/]+$/].map((text) =>
    expect.stringMatching(text),
  );
  expect(handshake).toEqual(['1', '6', 'unix', socket, 'grpc', unpadded]);

  await expect(connectAs(await tlsIdentity())('Check', PING)).rejects.toThrow('UNAVAILABLE');
  await expect(connectAs(undefined)('Check', PING)).rejects.toThrow('UNAVAILABLE');
  expect(await call('Check', PING)).toEqual(SERVING);
});

test('it listens in a private folder, which Shutdown removes', async () => {
  const { child, handshake, call } = await launchPlugin();
  const folder = dirname(handshake[3]);
  expect(statSync(folder).mode & 0o777).toBe(0o700);

  expect(await call('Shutdown')).toEqual({});
  expect((await child.finished).code).toBe(0);
  expect(existsSync(folder)).toBe(false);
});

test.each([
  ['is too deep for a socket', 'deep'.repeat(40)],
  ['does not exist', 'missing'],
])('a socket folder that %s does not stop the launch', async (_, name) => {
  const PLUGIN_UNIX_SOCKET_DIR = join(scratchFolder(), name);
  const { call, child } = await launchPlugin({ env: { PLUGIN_UNIX_SOCKET_DIR } });
  expect(await call('Check', PING)).toEqual(SERVING);
  child.process.kill('SIGTERM');
  await child.succeeded();
});

test.each([
  [{ TF_PLUGIN_MAGIC_COOKIE: 'other' }, 'TF_PLUGIN_MAGIC_COOKIE is not the value'],
  [{ TF_PLUGIN_MAGIC_COOKIE: COOKIE, PLUGIN_PROTOCOL_VERSIONS: '4,5' }, 'Use a newer Terraform'],
])('a launch with %j is refused with the reason', async (env, reason) => {
  const { stdout } = await new Child([EXECUTABLE], { env: { PATH: process.env.PATH, ...env } }).succeeded([
    1,
  ]);
  expect(stdout).toContain(reason);
});

test('Ctrl-C leaves it serving', async () => {
  const { child, call } = await launchPlugin();
  child.process.kill('SIGINT');
  expect(await call('Check', PING)).toEqual(SERVING);
  await call('Shutdown');
  expect(await child.finished).toMatchObject({ code: 0, signal: null });
});

test('it exits when its parent is killed', async () => {
  const env = { PATH: process.env.PATH, TMPDIR: scratchFolder(), TF_PLUGIN_MAGIC_COOKIE: COOKIE };
  const parent = new Child(['/bin/sh', '-c', '"$0" & wait', EXECUTABLE], { env });
  await parent.until('the handshake', () => parent.stdout.includes('|grpc|'));
  const plugins = childrenOf(parent.pid);
  onCleanUp(() => killAll(plugins.filter(isRunning)));
  expect(plugins).toHaveLength(1);

  parent.process.kill('SIGKILL');
  await waitFor('the plugin to exit', () => !isRunning(plugins[0]));
});

test('NODE_OPTIONS and SIGUSR1 let no other code into the native executable', async () => {
  const script = join(scratchFolder(), 'preload.cjs');
  writeFileSync(script, 'console.error("preloaded");');
  const { child, call } = await launchPlugin({ env: { NODE_OPTIONS: `--require ${script}` } });

  child.process.kill('SIGUSR1');
  expect(await call('Check', PING)).toEqual(SERVING);
  await call('Shutdown');
  expect(await child.finished).toMatchObject({ code: 0, stderr: '' });
});

test('an apply needs nothing on PATH, and Terraform reads the logs with their level', async () => {
  const workspace = await createWorkspace(await httpThroughTunnel(), { env: { PATH: '', TF_LOG: 'debug' } });
  const { stderr } = await workspace.apply();

  expect(workspace.outputs()).toEqual({ body: 'hello' });
  expect(stderr).toMatch(
    /\[DEBUG\] provider\.terraform-provider-jumphost\S*: Answered ReadDataSource in \d+ ms/,
  );
  expect(stderr).not.toContain('failed to exit gracefully');
});

test('validate works with no network interface at all', async () => {
  const workspace = await createWorkspace('data "jumphost_ssh" "web" { port = 80 }');
  const { stdout } = await workspace.succeed(['validate'], { wrapper: WITHOUT_NETWORK });
  expect(stdout).toContain('The configuration is valid');
});

test('an apply works under TF_DISABLE_PLUGIN_TLS', async () => {
  const workspace = await createWorkspace(await httpThroughTunnel(), { env: { TF_DISABLE_PLUGIN_TLS: '1' } });
  await workspace.apply();
  expect(workspace.outputs()).toEqual({ body: 'hello' });
});

test('under -debug one process serves several commands, until Ctrl-C', async () => {
  const workspace = await createWorkspace(await httpThroughTunnel());
  const plugin = new Child([EXECUTABLE, '-debug'], { env: workspace.env });
  const [, TF_REATTACH_PROVIDERS] = await plugin.until('its instructions', () =>
    /export TF_REATTACH_PROVIDERS='(.*)'\n/.exec(plugin.stdout),
  );

  await workspace.succeed(['apply', '-auto-approve'], { env: { TF_REATTACH_PROVIDERS } });
  await workspace.succeed(['plan'], { env: { TF_REATTACH_PROVIDERS } });
  expect(workspace.outputs()).toEqual({ body: 'hello' });

  plugin.process.kill('SIGINT');
  const { stderr } = await plugin.succeeded();
  expect(stderr.match(/Answered ReadDataSource/g)).toHaveLength(2);
});
