import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost, routeTo, startJumphost } from '../../support/command-line.ts';
import {
  acceptsConnections,
  childrenOf,
  createWorkspace,
  exchange,
  familyOf,
  freePort,
  generateKey,
  isRunning,
  procFile,
  startEchoTarget,
  startHttpTarget,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let sshd, echo, web, workspace;
beforeAll(async () => {
  [sshd, echo, web] = await Promise.all([startSshd(), startEchoTarget(), startHttpTarget('hello')]);
});
beforeEach(async () => {
  workspace = await createWorkspace('', { providers: [] });
});

const local = (port) => `127.0.0.1:${port}`;
const exec = (args, ...command) => ['exec', ...routeTo(sshd), ...args, '--', ...command];
const node = (script) => [process.execPath, '-e', script];

test('placeholders and variables name the tunnels, and no shell sees the arguments', async () => {
  const [one, two, proxy] = [await freePort(), await freePort(), await freePort()];
  const words = ['{host}:{port}', '{address}', '{url}', '{tls_server_name}', '{.items[0]} $HOME *', '--help'];
  const targets = [`${one}=http://localhost:${web.port}/$&`, `${two}=${local(echo.port)}`];
  const report = node('console.log(JSON.stringify({ args: process.argv.slice(1), env: process.env }))');
  const { code, stdout, stderr } = await jumphost(
    workspace,
    exec([...targets, '--socks', '--socks-port', String(proxy)], ...report, '--', ...words),
    { TUNNEL_4_PORT: '1', ALL_PROXY: 'socks5://elsewhere', no_proxy: 'mine.example' },
  );

  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const { args, env } = JSON.parse(stdout);
  expect(args).toEqual([local(one), local(one), `http://${local(one)}/$&`, 'localhost', ...words.slice(4)]);
  expect(env).toMatchObject({
    TUNNEL_HOST: '127.0.0.1',
    TUNNEL_PORT: String(one),
    TUNNEL_ADDRESS: local(one),
    TUNNEL_URL: args[2],
    TUNNEL_2_PORT: String(two),
    ALL_PROXY: `socks5h://${local(proxy)}`,
    all_proxy: `socks5h://${local(proxy)}`,
    NO_PROXY: expect.stringMatching(/^mine\.example,127\.0\.0\.1,169\.254\.169\.254,/),
    http_proxy: `http://${local(proxy)}`,
    HTTPS_PROXY: `http://${local(proxy)}`,
    https_proxy: `http://${local(proxy)}`,
  });
  expect(env).not.toHaveProperty('TUNNEL_4_PORT');
  expect(await acceptsConnections(one)).toBe(false);
  await workspace.nothingLeft();
});

test('standard input, output, error and the exit code pass through', async () => {
  const script = 'cat; curl -s "$TUNNEL_URL"; echo complaint >&2; exit 7';
  const child = startJumphost(workspace, exec([web.url], 'sh', '-c', script));
  const input = 'x'.repeat(1 << 20);
  child.process.stdin.end(input);
  const { code, stdout, stderr } = await child.finished;
  expect({ code, stderr, isWhole: stdout === `${input}hello` }).toEqual({
    code: 7,
    stderr: 'complaint\n',
    isWhole: true,
  });
});

test('if a tunnel does not open, the command is not run and the code is 125', async () => {
  const args = exec([web.url, '--private-key-file', (await generateKey()).file], 'touch', 'ran');
  expect(await jumphost(workspace, args)).toMatchObject({
    code: 125,
    stdout: '',
    stderr: expect.stringContaining('The bastion refused the login'),
  });
  expect(existsSync(join(workspace.root, 'ran'))).toBe(false);
  await workspace.nothingLeft();
});

test.each([
  [['no-such-program'], 127, 'was not found'],
  [['./main.tf'], 126, 'may not be executed'],
  [['sh', '-c', 'kill -9 $$'], 137, ''],
])('%j ends with the code that a shell gives', async (command, code, message) => {
  const result = await jumphost(workspace, exec([web.url], ...command));
  expect(result).toMatchObject({ code, stderr: expect.stringContaining(message) });
});

// Terraform quits without saving its state at a second SIGINT.
test('each signal reaches the command once, whether it went to jumphost or to the whole group', async () => {
  const counter = node(`
    for (const name of ['SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR2']) process.on(name, () => console.log(name));
    process.on('SIGTERM', async () => console.log(await (await fetch(process.env.TUNNEL_URL)).text()) || process.exit(3));
    setInterval(() => {}, 1000);
    console.log('ready');`);
  const child = startJumphost(workspace, exec([web.url], ...counter));
  const lines = () => child.stdout.split('\n').slice(0, -1);
  const expected = ['ready'];
  const send = async (pid, signal) => {
    await child.until(`it printed ${expected.join()}`, () => lines().length >= expected.length);
    process.kill(pid, signal);
    expected.push(signal);
    await child.until(`it printed ${expected.join()}`, () => lines().length >= expected.length);
  };
  const witnesses = () =>
    childrenOf(child.pid).filter((pid) => procFile(pid, 'cmdline').includes('jumphost-exec'));

  for (const signal of ['SIGINT', 'SIGHUP', 'SIGQUIT']) {
    const before = await child.until('it watched for signals', () => witnesses()[0]);
    await send(-child.pid, signal);
    await child.until('it had judged the signal', () => witnesses().some((pid) => pid !== before));
    await send(child.pid, 'SIGUSR2');
    await send(child.pid, signal);
  }
  process.kill(child.pid, 'SIGTERM');

  expect((await child.finished).code).toBe(3);
  expect(lines()).toEqual([...expected, 'hello']);
  await workspace.nothingLeft();
});

test('SIGKILL ends the command and the tunnel', async () => {
  const child = startJumphost(workspace, exec([web.url], 'sh', '-c', 'echo $$; exec sleep 600'));
  const pid = Number(await child.until('the command ran', () => /^\d+\n/.exec(child.stdout)?.[0]));
  await child.until('it watched the command', () => childrenOf(child.pid).length === 3);
  const family = familyOf(child.pid);
  process.kill(child.pid, 'SIGKILL');
  await waitFor('all to end', () => ![pid, ...family].some(isRunning));
  await workspace.nothingLeft();
});

test('access = run admits only the command, and a killed sidecar is replaced on the same port', async () => {
  const port = await freePort();
  const script = 'echo ready; while read -r _; do curl -s "$TUNNEL_URL"; done';
  const child = startJumphost(workspace, exec([`${port}=${web.url}`, '--access', 'run'], 'sh', '-c', script));
  await child.until('the command ran', () => child.stdout === 'ready\n');
  await expect(exchange(port, 'GET / HTTP/1.0\r\n\r\n')).rejects.toThrow();
  await child.until('it warned', () => child.stderr.includes('A connection to the tunnel was refused'));

  process.kill(workspace.sidecarPids()[0], 'SIGKILL');
  await child.until('the keeper took over', () => child.stderr.includes('the tunnels are back'));
  // With no keeper, as on Windows, the command itself opens them again.
  await workspace.killWithKeepers();
  await child.until('it reopened', () => child.stderr.includes('The same ports are open again'));
  child.process.stdin.end('\n');
  expect(await child.finished).toMatchObject({ code: 0, stdout: 'ready\nhello' });
  await workspace.nothingLeft();
});

test.each([
  [['a', 'db:5432'], 'COMMAND is missing'],
  [['a', 'db:5432', 'psql', '--dbname', 'app'], 'goes after "--"'],
  [['a', '--', 'true'], 'TARGET is missing'],
  [['a', '70000=db:5432', '--', 'true'], 'from 1 to 65535'],
  [['a', '/run/docker.sock', '--', 'echo', '{url}'], 'has no url'],
  [['a', 'db:5432', '--allow', 'db', '--', 'true'], 'needs --socks'],
])('%j is a mistake, with a code that the command cannot be blamed for', async (args, message) => {
  const result = await jumphost(workspace, ['exec', ...args]);
  expect(result).toMatchObject({ code: 125, stdout: '', stderr: expect.stringContaining(message) });
});
