import { startAsyncSsh } from '../../support/asyncssh.ts';
import { routeTo } from '../../support/command-line.ts';
import { askpassWith, encrypt, shellScript } from '../../support/credentials.ts';
import {
  createWorkspace,
  exchange,
  EXECUTABLE,
  freePort,
  pinnedProgram,
  providerBlock,
  startEchoTarget,
  startHttpTarget,
  startPostgresql,
  startSshd,
  startTcpTarget,
  waitFor,
} from '../../support/index.ts';
import { CTRL_C, inTerminal, shellWords } from '../../support/terminal.ts';

const PASSPHRASE = 'sésame ouvre-toi';
const PATIENT = ['--connect-timeout', '2m'];

let sshd, locked, gateway, database, echo, web, workspace;
beforeAll(async () => {
  [gateway, database, echo, web] = await Promise.all([
    startAsyncSsh({ words: '7. A code by text message' }),
    startPostgresql(),
    startEchoTarget(),
    startHttpTarget('hello'),
  ]);
  sshd = await startSshd({ hosts: database.hosts });
  locked = { settings: { ...sshd.settings, private_key_file: (await encrypt(sshd.key, PASSPHRASE)).file } };
});
beforeEach(async () => {
  workspace = await createWorkspace('', { providers: [] });
});

const local = (port) => `127.0.0.1:${port}`;
const line = (...args) => shellWords([EXECUTABLE, ...args]);
const run = (args, env?) => inTerminal(workspace, `exec ${line(...args)}`, env);
const asUser = (user) => [...routeTo({ settings: gateway.settingsFor(user) }), ...PATIENT];

test('psql keeps the terminal after a passphrase, and Ctrl-C cancels its query and not the tunnel', async () => {
  const connection = 'host={tls_server_name} hostaddr={host} port={port} user=postgres sslmode=verify-full';
  const psql = [await pinnedProgram('psql'), '--no-psqlrc', '--no-readline', '--pset=pager=off', connection];
  const target = `${database.hostname}:${database.port}`;
  const terminal = run(['exec', ...routeTo(locked), ...PATIENT, target, '--', ...psql], {
    PGSSLROOTCERT: database.caFile,
  });

  await terminal.shows(/passphrase.*: /i);
  terminal.type(`${PASSPHRASE}x\u007f\r`);
  await terminal.shows('Password for user postgres: ');
  terminal.type(`${database.password}\r`);
  await terminal.shows('postgres=#');
  terminal.type('select pg_sleep(600);\r');
  await waitFor(
    'the query',
    async () => (await database.query("select 1 from pg_stat_activity where wait_event = 'PgSleep'"))[0],
  );
  terminal.type(CTRL_C);
  await terminal.shows('canceling statement due to user request');
  await terminal.shows('postgres=#');
  terminal.type('select 6 * 7;\r');
  await terminal.shows(' 42');
  terminal.type('\\q\r');

  expect((await terminal.finished).code).toBe(0);
  expect(terminal.screen()).not.toContain('ouvre');
  await workspace.nothingLeft();
});

test('Ctrl-C at a prompt leaves the terminal as it was', async () => {
  const exec = line('exec', ...routeTo(locked), ...PATIENT, web.url, '--', 'true');
  const terminal = inTerminal(
    workspace,
    `before=$(stty -g); ${exec}; echo "code $?"; [ "$before" = "$(stty -g)" ]`,
  );
  await terminal.shows(/passphrase.*: /i);
  terminal.type(CTRL_C);
  await terminal.shows('code 130');
  expect((await terminal.finished).code).toBe(0);
  await workspace.nothingLeft();
});

test("open asks a server's question, and closing the window leaves nothing", async () => {
  const port = await freePort();
  const terminal = run(['open', ...asUser('menu'), `${port}=${local(echo.port)}`]);
  await terminal.shows('7. A code by text message');
  await terminal.shows('Option (1-9): ');
  terminal.type('7\r');
  await terminal.shows('Press Ctrl-C');
  expect(await exchange(port, 'ping')).toBe('ping');
  terminal.hangUp();
  await workspace.nothingLeft();
});

test('an approval link shows while the login waits for it', async () => {
  const terminal = run(['exec', ...asUser('link-in-banner'), web.url, '--', 'curl', '-s', '{url}']);
  await fetch((await terminal.shows(/http:\S+approve\/\w+\s/)).trim());
  await terminal.shows('hello');
  expect((await terminal.finished).code).toBe(0);
});

test('SSH_ASKPASS answers in place of the terminal where it is preferred', async () => {
  const env = { SSH_ASKPASS: askpassWith(PASSPHRASE).program, SSH_ASKPASS_REQUIRE: 'prefer' };
  const terminal = run(['exec', ...routeTo(locked), web.url, '--', 'curl', '-s', '{url}'], env);
  expect(await terminal.finished).toMatchObject({ code: 0, stdout: expect.stringMatching(/hello$/) });
});

test.each([
  ['SSH_ASKPASS is asked', () => ({ SSH_ASKPASS: shellScript('echo 7') }), 'hello'],
  ['without SSH_ASKPASS it says why it fails', () => ({}), 'SSH_ASKPASS is not set'],
])('a later login takes no keys from the command: %s', async (_, env, expected) => {
  const script = 'echo ready; read -r _; curl -s "$TUNNEL_URL"; read -r _';
  const terminal = run(['exec', ...asUser('menu'), web.url, '--', 'sh', '-c', script], env());
  await terminal.shows('Option (1-9): ');
  terminal.type('7\r');
  await terminal.shows('ready');
  process.kill(workspace.sidecarPids()[0], 'SIGKILL');
  await terminal.shows('tunnels are back');
  terminal.type('\r');
  await terminal.shows(expected);
  terminal.type('\r');
  expect((await terminal.finished).code).toBe(0);
});

test('a slow dial shows what it waits for', async () => {
  const [silent, late] = [await startTcpTarget(() => undefined), await freePort()];
  const stuck = run(['open', local(silent.port), web.url, ...PATIENT]);
  await stuck.shows(new RegExp(`Waiting for .* \\S+@${local(silent.port)}`));
  stuck.type(CTRL_C);
  expect((await stuck.finished).code).toBe(130);

  const retrying = run(['open', ...routeTo(sshd), local(late), ...PATIENT]);
  await retrying.shows(new RegExp(`${local(late)}.*Trying again`));
  await startEchoTarget(late);
  await retrying.shows('Press Ctrl-C');
  retrying.type(CTRL_C);
  expect((await retrying.finished).code).toBe(0);
});

test('with a state on standard input, the prompt and the command still have the keyboard', async () => {
  await workspace.write(`
    ${providerBlock({ ...locked.settings, passphrase: PASSPHRASE })}
    resource "jumphost_ssh" "web" { url = "${web.url}" }`);
  await workspace.apply();
  const script = 'echo ready; read -r word; curl -s "$TUNNEL_URL"; echo " $word"';
  const terminal = inTerminal(
    workspace,
    `cat terraform.tfstate | ${line('exec', '--state', '-', ...PATIENT, '--', 'sh', '-c', script)}`,
  );
  await terminal.shows(`Route: ${sshd.username}@${local(sshd.port)}`);
  await terminal.shows(/passphrase.*: /i);
  terminal.type(`${PASSPHRASE}\r`);
  await terminal.shows('ready');
  terminal.type('world\r');
  await terminal.shows('hello world');
});
