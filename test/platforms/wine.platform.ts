// What only Windows has.
import { writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import {
  exchange,
  freePort,
  holdAtPrompt,
  providerBlock,
  startEchoTarget,
  startSshd,
} from '../support/index.ts';
import { startWine } from './machines/wine.ts';

let wine, sshd, settings, echo;

beforeAll(async () => {
  [wine, sshd, echo] = [await startWine(), await startSshd(), await startEchoTarget()];
  settings = { ...sshd.settings, private_key_file: wine.path(sshd.key.file), connect_timeout: '5m' };
});

async function workspaceWith(more, tunnel = '') {
  const workspace = await wine.workspace();
  await workspace.write(`${providerBlock({ ...settings, ...more })}
    data "jumphost_ssh" "echo" {
      port = ${echo.port}
      ${tunnel}
    }`);
  return workspace;
}

test("a program that has a dead sidecar's PID and pipe is told nothing of the route", async () => {
  const workspace = await workspaceWith({ linger: '1h', passphrase: 'a well-kept secret' });
  await workspace.plan();
  const [pidFile] = workspace.runtimeFiles('.pid');
  const successor = `
    const fs = require('fs'), [pidFile, pipe] = process.argv.slice(2);
    const record = fs.readFileSync(pidFile, 'utf8');
    process.kill(parseInt(record));
    fs.writeFileSync(pidFile, record.replace(/\\d+/, process.pid));
    // The ledger still has the old PID, by which the plugin would see the death and ask nothing.
    fs.rmSync(pidFile.replace(/pid$/, 'ports'), { force: true });
    const server = require('net').createServer((socket) =>
      socket.on('error', () => {}).on('data', (line) => {
        console.log('got ' + line);
        socket.end('{"proof":"a guess"}\\n');
      }),
    );
    server.on('error', () => setTimeout(() => server.listen(pipe), 50)).listen(pipe, () => console.log('ready'));`;
  writeFileSync(join(workspace.root, 'successor.cjs'), successor);
  const pipe = `\\\\.\\pipe\\jumphost-${basename(pidFile, '.pid')}`;
  const other = wine.run(workspace, wine.node, 'successor.cjs', wine.path(pidFile), pipe);
  await other.until('it had the pipe', () => other.stdout.includes('ready'));

  await workspace.plan();
  await other.until('it was asked', () => other.stdout.includes('got '));
  expect(
    other.stdout.split('\n').filter((line) => !/^(ready|got \{"challenge":"\w+"\})?\r?$/.test(line)),
  ).toEqual([]);
});

test('a tunnel on every address listens, unless another program has the port on loopback', async () => {
  const port = await freePort();
  const workspace = await workspaceWith(
    { connect_timeout: '20s' },
    `local_host = "0.0.0.0"\nlocal_port = ${port}`,
  );
  await workspace.plan();
  await workspace.nothingLeft();

  const script = `require('net').createServer().listen(${port}, '127.0.0.1', () => console.log('ready'))`;
  const other = wine.run(workspace, wine.node, '--eval', script);
  await other.until('it listened', () => other.stdout.includes('ready'));
  expect((await workspace.fail(['plan'])).text).toMatch(new RegExp(`Error: .*${port}`));
});

test('an ssh_config with CRLF runs its Match exec in cmd.exe', async () => {
  const workspace = await workspaceWith({ hostname: 'prod', port: undefined, ssh_config_file: 'config' });
  const lines = [
    'Match exec "exit 1"',
    '  Port 1',
    'Match exec "exit 0"',
    '  HostName 127.0.0.1',
    `  Port ${sshd.port}`,
  ];
  await workspace.write({ config: lines.map((line) => `${line}\r\n`).join('') });
  const logins = sshd.logins();
  await workspace.plan();
  expect(sshd.logins()).toBe(logins + 1);
});

/** What a Windows program gets back from the echo target. */
async function echoUnderWine(workspace, port) {
  const script = `require('net').connect(${port}, '127.0.0.1').on('error', () => console.log('reset'))
    .on('data', function (data) { console.log(String(data)); this.destroy(); }).write('ping')`;
  return (await wine.run(workspace, wine.node, '--eval', script).succeeded()).stdout.trim();
}

test.each([
  [undefined, 'ping'],
  ['run', 'reset'],
])(
  'with access = %s, a program of this user gets "%s", and a client that Windows cannot name gets nothing',
  async (access, answer) => {
    const port = await freePort();
    const workspace = await workspaceWith({ access }, `local_port = ${port}`);
    delete workspace.env.JUMPHOST_ACCESS;
    await workspace.write({ 'change.tf': 'resource "terraform_data" "change" {}' });
    const apply = await holdAtPrompt(workspace);

    expect(await echoUnderWine(workspace, port)).toBe(answer);
    expect(await exchange(port, 'ping').catch(() => '')).toBe('');
    await apply.approve();
  },
);

test('where PowerShell gives no answer, the error asks for access = "machine"', async () => {
  const workspace = await workspaceWith({});
  delete workspace.env.JUMPHOST_ACCESS;
  const WINEDLLOVERRIDES = workspace.env.WINEDLLOVERRIDES.replace('powershell.exe=n', 'powershell.exe=b');
  expect((await workspace.fail(['plan'], { env: { WINEDLLOVERRIDES } })).text).toMatch(
    /Cannot tell who connects to a port.*access = "machine"/,
  );
});
