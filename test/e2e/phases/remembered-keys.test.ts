import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost } from '../../support/command-line.ts';
import { askpassWith } from '../../support/credentials.ts';
import { startContestedBastion } from '../../support/impostor.ts';
import {
  createWorkspace,
  EXECUTABLE,
  expression,
  hcl,
  providerBlock,
  startHttpTarget,
  startSshd,
  type Workspace,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { tunnelBlock, tunnelReference } from '../../support/phases/story.ts';
import type { Form } from '../../support/phases/table.ts';
import { inTerminal, shellWords } from '../../support/terminal.ts';

const IN_CI = { env: { CI: 'true' } };
const pinLine = ({ hostKey }) => `host_key = "${hostKey.publicKey}"`;

let web;
beforeEach(async () => {
  web = await startHttpTarget();
});

/** Sends a request while Terraform plans, once the tunnel exists. */
const reader = (settings, tunnel = {}) => `${providerBlock(settings)}
  ${tunnelBlock('resource', { url: web.url, ...tunnel })}
  data "http" "web" { url = jumphost_ssh.this.local_url }`;

/** Sends a request in each apply, after a change that needs no tunnel. */
const sender = (form: Form, settings) => `${providerBlock(settings)}
  ${tunnelBlock(form, { url: web.url })}
  resource "null_resource" "first" {
    triggers = { at = timestamp() }
    provisioner "local-exec" { command = "touch changed" }
  }
  resource "null_resource" "request" {
    triggers = { after = null_resource.first.id }
    provisioner "local-exec" { command = "curl -fsS \${${tunnelReference(form)}.local_url}" }
  }`;

const hasChanged = (workspace: Workspace) => existsSync(join(workspace.root, 'changed'));

test('a fresh runner demands the key in the state, and a rebuilt bastion costs one line for one run', async () => {
  const { settings, impostor: rebuilt, answerWith } = await startContestedBastion();
  const workspace = await createWorkspace(reader(settings), IN_CI);
  expect((await workspace.apply()).text).toMatch(/A new host key was trusted.*writes it into the state/s);
  await workspace.forget();
  expect((await workspace.apply()).text).not.toContain('Warning');

  await workspace.forget();
  await answerWith('impostor');
  const refused = await workspace.fail(['plan']);
  expect(refused.text).toMatch(/The host key does not match.*\(the state\)/s);
  expect(refused.text).toContain(pinLine(rebuilt));
  const command = await jumphost(workspace, ['exec', '--state', 'terraform.tfstate', '--', 'true']);
  expect(command.stderr).toMatch(/The host key does not match.*\(the state\)/s);
  expect(rebuilt.logins()).toBe(0);

  await workspace.write(reader({ ...settings, host_key: rebuilt.hostKey.publicKey }));
  expect((await workspace.apply()).text).toContain('0 added, 0 changed');
  await workspace.write(reader(settings));
  await workspace.forget();
  expect((await workspace.apply()).text).not.toContain('Warning');
  await answerWith('real');
  await workspace.forget();
  expect((await workspace.fail(['plan'])).text).toContain('The host key does not match');
});

test('a tunnel is not replaced while its bastion is down or an impostor, since the state would lose the key', async () => {
  const { settings, real, impostor } = await startContestedBastion();
  const workspace = await createWorkspace(reader(settings), IN_CI);
  await workspace.apply();
  await real.stop();
  const down = await workspace.fail(['apply', '-auto-approve', '-replace=jumphost_ssh.this']);
  expect(down.text).toMatch(/Error: Cannot reach the bastion.*The plan replaces this tunnel/s);
  await impostor.start();
  await workspace.write(reader(settings, { name: 'new' }));
  expect((await workspace.fail(['apply', '-auto-approve'])).text).toContain(
    'Error: The host key does not match',
  );
  expect(workspace.state()).toContain(real.hostKey.publicKey);
});

test("the user's known_hosts wins over the state", async () => {
  const { settings, impostor: rebuilt, answerWith } = await startContestedBastion();
  const workspace = await createWorkspace(reader(settings));
  await workspace.apply();
  await answerWith('impostor');
  writeFiles(workspace.home, {
    '.ssh/known_hosts': `[127.0.0.1]:${rebuilt.port} ${rebuilt.hostKey.publicKey}\n`,
  });
  expect((await workspace.plan()).text).not.toContain('Warning');
  expect(rebuilt.logins()).toBe(1);
});

describe.each([
  ['the provider block', false],
  ["the tunnel's bastion", true],
])('a bastion that the same root replaces under its old address, in %s', (_, isSaved) => {
  test(`costs no line${isSaved ? ', from a saved plan' : ''}, and only its own key is forgotten`, async () => {
    const [bastion, jump] = await Promise.all([startContestedBastion(), startContestedBastion()]);
    const cloud = await startHttpTarget(({ url }, response) => {
      void bastion.answerWith(url === '/1' ? 'real' : 'impostor').then(() => response.end());
    });
    const hostname = expression('null_resource.bastion.id == "" ? null : "127.0.0.1"');
    const settings = { ...bastion.settings, hostname, via: [jump.settings] };
    const root = (generation) => `
      resource "null_resource" "bastion" {
        triggers = { generation = ${generation} }
        provisioner "local-exec" { command = "curl -fsS ${cloud.url}/${generation}" }
      }
      ${isSaved ? reader({}, { bastion: settings }) : reader(settings)}`;
    const workspace = await createWorkspace(root(1));
    await workspace.apply();

    // The provider's own file stays, and has the old key too.
    await workspace.write(root(2));
    if (isSaved) await workspace.plan('-out=saved.tfplan');
    await (isSaved ? workspace.apply('saved.tfplan') : workspace.apply());
    expect(bastion.impostor.logins()).toBeGreaterThan(0);
    expect(workspace.state()).toContain(bastion.impostor.hostKey.publicKey);
    expect(workspace.state()).not.toContain(bastion.real.hostKey.publicKey);

    await workspace.forget();
    await jump.answerWith('impostor');
    await workspace.write(root(3));
    expect((await workspace.fail(['apply', '-auto-approve'])).text).toContain('The host key does not match');
    expect(jump.impostor.logins()).toBe(0);
  });
});

test.each(['data source', 'ephemeral'] as const)(
  "the %s form refuses an unknown host in automation, and trusts it once on a person's machine",
  async (form) => {
    const { settings, real, impostor, answerWith } = await startContestedBastion();
    const workspace = await createWorkspace(sender(form, settings));
    const refused = await workspace.fail(['plan'], IN_CI);
    expect(refused.text).toMatch(/The host key is not known.*CI is set/s);
    expect(refused.text).toContain(pinLine(real));
    expect(refused.text).toContain('host_key_policy = "accept-new"');
    expect(real.logins()).toBe(0);
    const unwritable = await workspace.fail(['plan'], {
      env: { XDG_STATE_HOME: '/dev/null/state' },
    });
    expect(unwritable.text).toMatch(/The host key is not known.*cannot be written/s);

    await workspace.succeed(['apply', '-auto-approve'], { env: { CI: 'false' } });
    expect(web.requests).toHaveLength(1);
    await answerWith('impostor');
    expect((await workspace.fail(['plan'])).text).toContain('The host key does not match');
    expect(impostor.logins()).toBe(0);
  },
);

test('a data source in automation does not borrow the trust of a resource beside it', async () => {
  const { settings } = await startContestedBastion();
  const workspace = await createWorkspace(
    `${reader(settings)}
    data "jumphost_ssh" "later" {
      url  = jumphost_ssh.this.url
      name = "later"
    }`,
    IN_CI,
  );
  expect((await workspace.fail(['apply', '-auto-approve'])).text).toMatch(/Error: The host key is not known/);
});

test('an unknown host gets no password and no answer, however often it is tried, until a person confirms it', async () => {
  const password = 'open sesame';
  const sshd = await startSshd({ password, authorizedKeys: [], config: ['LogLevel DEBUG1'] });
  const settings = { ...sshd.settings, host_key: undefined };
  const workspace = await createWorkspace(reader({ ...settings, password }));
  const refused = await workspace.fail(['apply', '-auto-approve']);
  expect(refused.text).toMatch(/Error: The host key is not known.*None was sent/s);
  expect(refused.text).toContain(pinLine(sshd));
  await workspace.write(reader(settings));
  const env = { SSH_ASKPASS: askpassWith(password).program };
  expect((await workspace.fail(['apply', '-auto-approve'], { env })).text).toContain('None was sent');

  const host = `${sshd.username}@127.0.0.1:${sshd.port}`;
  const exec = shellWords([EXECUTABLE, 'exec', host, web.url, '--connect-timeout', '2m', '--', 'true']);
  const declined = inTerminal(workspace, exec);
  await declined.shows('Type "yes"');
  declined.type('no\r');
  await declined.shows('None was sent');
  expect(sshd.log()).not.toContain('method password');

  const confirmed = inTerminal(workspace, exec);
  await confirmed.shows(sshd.hostKey.fingerprint);
  await confirmed.shows('Type "yes"');
  confirmed.type('yes\r');
  await confirmed.shows("'s password:");
  confirmed.type(`${password}\r`);
  expect((await confirmed.finished).code).toBe(0);
  await workspace.write(reader({ ...settings, password }));
  await workspace.apply();
  expect(web.requests).toHaveLength(1);
});

test('a run does not join a lingering login to a host that its state knows with another key', async () => {
  const { settings, impostor, answerWith } = await startContestedBastion();
  const workspace = await createWorkspace(reader({ ...settings, linger: '2m' }));
  await workspace.apply();
  await workspace.forget();
  await answerWith('impostor');
  await workspace.plan('-state=empty.tfstate');
  expect(impostor.sessions()).toBe(1);

  expect((await workspace.fail(['plan'])).text).toMatch(/The host key does not match.*\(the state\)/s);
  expect(web.requests).toHaveLength(1);
});

describe.each(['terraform-1.5.7', 'opentofu-1.11.5'] as const)('a saved plan of %s', (core) => {
  test.each(['resource', 'data source'] as const)(
    'with a new %s is bound to its bastion and key',
    async (form) => {
      const { settings, impostor, answerWith } = await startContestedBastion();
      const env = { JUMPHOST_HOSTNAME: '127.0.0.1' };
      const workspace = await createWorkspace(sender(form, { ...settings, hostname: undefined }), {
        core,
        env,
      });
      await workspace.plan('-out=saved.tfplan');
      await workspace.forget();

      const elsewhere = await workspace.fail(['apply', 'saved.tfplan'], {
        env: { JUMPHOST_HOSTNAME: 'localhost' },
      });
      expect(elsewhere.text).toContain(`The plan was made through 127.0.0.1:${settings.port}.`);
      await answerWith('impostor');
      const intercepted = await workspace.fail(['apply', 'saved.tfplan']);
      expect(intercepted.text).toMatch(
        /The host key does not match.*\(the saved plan\).*before it changed anything/s,
      );
      expect([hasChanged(workspace), impostor.logins()]).toEqual([false, 0]);

      await answerWith('real');
      expect((await workspace.apply('saved.tfplan')).text).not.toContain('Warning');
      expect(web.requests).toHaveLength(1);
    },
  );
});

test('`accept-new` is the old way: it sends a password, and the state demands nothing', async () => {
  const { settings, impostor, answerWith } = await startContestedBastion({
    password: 'pw',
    authorizedKeys: [],
  });
  const old = { ...settings, password: 'pw', host_key_policy: 'accept-new' };
  const workspace = await createWorkspace(
    `${reader(old)}\ndata "jumphost_ssh" "beside" { url = ${hcl(web.url)} }`,
  );
  await workspace.apply();
  await workspace.forget();
  await answerWith('impostor');
  await workspace.plan();
  expect(impostor.logins()).toBe(1);
});
