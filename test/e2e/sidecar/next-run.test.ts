import { renameSync } from 'node:fs';
import {
  createWorkspace,
  generateKey,
  holdAtPrompt,
  providerBlock,
  startEchoTarget,
  startGate,
  startSshd,
} from '../../support/index.ts';

let sshd, echo, gate;

beforeEach(async () => {
  [sshd, echo, gate] = await Promise.all([startSshd(), startEchoTarget(), startGate()]);
});

const trust = (workspace, { publicKey }) =>
  workspace.write({ known_hosts: `[127.0.0.1]:${sshd.port} ${publicKey}\n` });

/** The next run waits at the gate, so that it asks for its tunnel before the sidecar has looked at its owner again. */
async function planRightAfterAnotherRun(change, settings = {}) {
  const text = (count) => `
    ${providerBlock({ ...sshd.settings, host_key: undefined, known_hosts_file: 'known_hosts', ...settings })}
    data "jumphost_ssh" "echo" {
      count = ${count}
      port  = ${echo.port}
    }
    output "port" { value = one(data.jumphost_ssh.echo[*].local_port) }
  `;
  const workspace = await createWorkspace(text(1));
  await trust(workspace, sshd.hostKey);
  const { terraform: last, port } = await holdAtPrompt(workspace);
  await workspace.write(gate.block({}) + text('data.http.gate.status_code == 200 ? 1 : 0'));
  const next = workspace.spawn(['plan', '-lock=false']);
  await gate.reached(next);
  await change(workspace);

  last.process.kill('SIGKILL');
  await last.finished;
  gate.open();
  return { workspace, lastPort: port(), ...(await next.finished) };
}

describe('a run that starts just as the last one ends', () => {
  test.each([
    ['a revoked key', () => sshd.authorize([]), 'The bastion refused the login'],
    ['a changed host key', async (workspace) => trust(workspace, await generateKey()), 'does not match'],
    [
      'a replaced key file',
      async () => renameSync((await generateKey()).file, sshd.key.file),
      'refused the login',
    ],
  ])('notices %s', async (_, change, error) => {
    const { workspace, code, text } = await planRightAfterAnotherRun(change);

    expect({ code, text }).toEqual({ code: 1, text: expect.stringContaining(error) });
    await workspace.nothingLeft();
  });

  test('logs in by itself, and gets the same port', async () => {
    const { workspace, lastPort, code, text } = await planRightAfterAnotherRun(() => undefined);

    expect({ code, text }).toEqual({ code: 0, text: expect.not.stringContaining('Warning') });
    expect(text).toContain(`port = ${lastPort}`);
    expect(sshd.logins()).toBe(2);
    await workspace.nothingLeft();
  });

  test('keeps the login with linger', async () => {
    const { code } = await planRightAfterAnotherRun(() => undefined, { linger: '10m' });

    expect([code, sshd.logins()]).toEqual([0, 1]);
  });
});
