import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { PASSPHRASE, secretRoot, startSecretRig } from './secret-root.ts';

const fixture = (name: string) => ({
  'terraform.tfstate': readFileSync(join(ROOT, 'test/fixtures', name), 'utf8'),
});
const count = (text: string, part: string) => text.split(part).length - 1;

test("version 0.2.0's state opens with its secret, and one saved plan takes that out and puts the host key in", async () => {
  const { sshd, workspace } = await startSecretRig(secretRoot(false));
  await workspace.write(fixture('state-0.2.0-secrets.json'));
  await workspace.plan('-refresh-only');
  expect(sshd.logins()).toBe(2);

  const { text } = await workspace.plan('-out=plan');
  expect(text).toMatch(/jumphost_socks.own will be updated in-place.*0 to add, 1 to change/s);
  await workspace.apply('plan');
  expect(workspace.state()).not.toContain(PASSPHRASE);
  expect(count(workspace.state(), sshd.hostKey.publicKey)).toBe(2);
});

test("version 0.3.0's state demands its host key, and knows which secrets it holds", async () => {
  const { sshd, workspace } = await startSecretRig(secretRoot(true));
  await workspace.write(fixture('state-0.3.0-secrets.json'));
  expect((await workspace.plan()).text).toMatch(/The host key does not match.*\(the state\)/s);
  expect(sshd.logins()).toBe(0);

  writeFiles(workspace.home, { '.ssh/known_hosts': `bastion ${sshd.hostKey.publicKey}\n` });
  expect((await workspace.plan()).empty).toBe(true);
  const { text } = await workspace.succeed(['plan', '-refresh-only', '-target=jumphost_socks.stores']);
  expect(text).not.toMatch(/secret|passphrase/);
  expect((await workspace.fail(['plan', '-refresh-only'])).text).toContain('which the state does not hold');
});
