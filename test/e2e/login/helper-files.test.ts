import { join } from 'node:path';
import { routeKey } from '../../../src/model/route-sharing.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { jumphost } from '../../support/command-line.ts';
import { dialerFor, dialProblem, echoThrough } from '../../support/dialling.ts';
import { createWorkspace, generateKey, output, program, startSshd } from '../../support/index.ts';
import { machineWith, writeFiles } from '../../support/machine.ts';
import { netcat } from '../../support/other-servers.ts';

const GATE = { hostname: 'gate' };

test('the key and known_hosts that a ProxyCommand writes count, at each dial', async () => {
  const [sshd, second] = await Promise.all([startSshd(), generateKey()]);
  const machine = machineWith({
    '.ssh/config': `IdentityFile ~/made
      StrictHostKeyChecking yes
      ProxyCommand sh -c 'cp next made; cp hosts .ssh/known_hosts; exec ${netcat().join(' ')} 127.0.0.1 ${sshd.port}'`,
    next: sshd.key.privateKey,
    hosts: `gate ${sshd.hostKey.publicKey}\n`,
  });
  const dialer = await dialerFor(GATE, machine);
  expect(await echoThrough(await dialer.dial())).toBe('ping');

  sshd.authorize([second.publicKey]);
  writeFiles(machine.home, { next: second.privateKey });
  expect(await echoThrough(await dialer.dial())).toBe('ping');

  writeFiles(machine.home, { '.ssh/known_hosts': '', hosts: `gate ${second.publicKey}\n` });
  const problem = await dialProblem({ ...GATE, host_key_policy: 'accept-new' }, machine);
  expect([problem.code, sshd.logins()]).toEqual(['host-key-changed', 2]);
});

describe('Match exec', () => {
  let sshd, keygen, authority, files;

  beforeAll(async () => {
    [authority, keygen] = await Promise.all([generateKey(), program('ssh-keygen')]);
    sshd = await startSshd({ authorizedKeys: [`cert-authority ${authority.publicKey}`] });
    files = {
      '.ssh/config': `Match host gate exec "sh ~/mint"\nHostName 127.0.0.1\nPort ${sshd.port}\nIdentityFile ~/id`,
      '.ssh/known_hosts': `[127.0.0.1]:${sshd.port} ${sshd.hostKey.publicKey}\n`,
      mint: `echo Approve it on your phone >&2; ${keygen} -qs ${authority.file} -I me -n ${sshd.username} -V \${VALID:--1m:+30s} ~/id.pub`,
      id: sshd.key.privateKey,
      'id.pub': sshd.key.publicKey,
    };
  });

  test('mints a new certificate for a redial', async () => {
    const machine = machineWith({ ...files, mint: files.mint.replace(/^.*?;/, '') });
    const dialer = await dialerFor(GATE, machine);
    const link = await dialer.dial();
    await output(['sh', join(machine.home, 'mint')], { env: { HOME: machine.home, VALID: '-2m:-1m' } });

    sshd.dropSessions();
    await link.lost;

    expect(await echoThrough(await dialer.dial())).toBe('ping');
  });

  test('shows its words, and does not tie the login to a folder', async () => {
    const workspace = await createWorkspace({}, { providers: [] });
    writeFiles(workspace.home, files);
    expect(await jumphost(workspace, ['check', 'gate'])).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Match exec: Approve it on your phone'),
    });

    const machine = machineWith({ '.ssh/config': 'Match exec true\nPort 2222' });
    const keyIn = async (cwd) => routeKey(await resolveRoute(GATE, 'bastion', { ...machine, cwd }));
    expect(await keyIn(workspace.root)).toBe(await keyIn(machine.home));
  });
});
