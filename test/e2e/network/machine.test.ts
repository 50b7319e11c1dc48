// What the machine itself may do to a run.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { jumphost, routeTo, startJumphost } from '../../support/command-line.ts';
import { scratchFile, shellScript } from '../../support/credentials.ts';
import { behindProxy, holdTunnels } from '../../support/held-tunnels.ts';
import { createWorkspace, isRunning, startHttpTarget, startSshd, waitFor } from '../../support/index.ts';
import { netcat } from '../../support/other-servers.ts';

const SLEEP_MS = 6000;
let sshd, web;

beforeAll(async () => {
  [sshd, web] = await Promise.all([startSshd(), startHttpTarget('hello')]);
});

const curl = (server, ...options) => [
  'exec',
  ...routeTo(server),
  web.url,
  ...options,
  '--',
  'curl',
  '-s',
  '{url}',
];

describe('with 8 GiB of address space', () => {
  async function curlThrough(server) {
    const workspace = await createWorkspace('', { providers: [] });
    workspace.wrapper = ['sh', '-c', `ulimit -v ${8 * 1024 * 1024} && exec "$@"`, 'sh'];
    return jumphost(workspace, curl(server));
  }

  test('a tunnel works', async () => {
    expect(await curlThrough(sshd)).toMatchObject({ code: 0, stdout: 'hello', stderr: '' });
  });

  test('a bastion that has only ChaCha20-Poly1305 gets an error that names the limit', async () => {
    const { code, stderr } = await curlThrough(
      await startSshd({ config: ['Ciphers chacha20-poly1305@openssh.com'] }),
    );

    expect(stderr).toContain('ulimit -v');
    expect(code).toBe(125);
  });
});

test('a run that is suspended during a dial, for longer than connect_timeout, dials again', async () => {
  const { proxy, settings } = await behindProxy(sshd);
  const workspace = await createWorkspace('', { providers: [] });
  proxy.admit('hold');
  const child = startJumphost(workspace, curl({ settings }, '--connect-timeout=4s'));
  await once(proxy, 'connection');

  const processes = workspace.processes();
  for (const pid of processes) process.kill(pid, 'SIGSTOP');
  proxy.admit('pass');
  proxy.freeze();
  await sleep(SLEEP_MS);
  for (const pid of processes) process.kill(pid, 'SIGCONT');

  expect(await child.finished).toMatchObject({ code: 0, stdout: 'hello' });
});

test('a proxy_command that ignores its input ends when the sidecar is killed', async () => {
  const pidFile = scratchFile('');
  const script = shellScript(`echo $$ > ${pidFile}; "$@"; exec sleep 600`);
  const command = [script, ...netcat(), '127.0.0.1', String(sshd.port)];
  const { sidecar } = await holdTunnels({ ...sshd.settings, proxy_command: command }, { web: web.port });
  const pid = Number(readFileSync(pidFile, 'utf8'));
  expect(isRunning(pid)).toBe(true);

  process.kill(sidecar, 'SIGKILL');

  await waitFor('the command to end', () => !isRunning(pid));
});
