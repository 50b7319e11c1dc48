import { jumphost } from '../../support/command-line.ts';
import { encrypt } from '../../support/credentials.ts';
import { createWorkspace, expression, startHttpTarget, startSshd } from '../../support/index.ts';
import { tunnelBlock } from '../../support/phases/story.ts';

const PASSPHRASE = 'canary passphrase';
const RECENT = ['terraform-1.15.5', 'opentofu-1.11.5'] as const;

let sshd, web, bastion;
beforeAll(async () => {
  [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
  const { file } = await encrypt(sshd.key, PASSPHRASE);
  bastion = { ...sshd.settings, private_key_file: file, passphrase: PASSPHRASE };
});

/** It needs the tunnel to be created, read and destroyed. */
const root = (tunnel = {}, round = 1) => `${tunnelBlock('resource', { url: web.url, bastion, ...tunnel })}
  data "http" "web" { url = jumphost_ssh.this.local_url }
  resource "null_resource" "dependent" {
    triggers = { url = jumphost_ssh.this.local_url, round = ${round} }
    provisioner "local-exec" {
      when    = destroy
      command = "curl -fsS \${self.triggers.url}/goodbye"
    }
  }`;

describe.each(RECENT)('on %s', (core) => {
  test('a secret, even an ephemeral one, stays out of the state, and a command that needs it stops first', async () => {
    const ephemeral = { bastion: { ...bastion, passphrase: expression('var.secret') } };
    const variable = 'variable "secret" { ephemeral = true }\n';
    const workspace = await createWorkspace(variable + root(ephemeral), {
      core,
      env: { TF_VAR_secret: PASSPHRASE },
    });
    const { plan } = await workspace.applySavedPlan();
    expect(plan.text).toContain('the next `plan -out` will be refused');
    const again = await workspace.plan();
    expect([again.empty, again.text.includes('Warning')]).toEqual([true, false]);
    await workspace.write(variable + root(ephemeral, 2));
    await workspace.apply();
    const before = workspace.state();
    expect(before).not.toContain(PASSPHRASE);

    for (const args of [
      ['plan', '-out=plan'],
      ['apply', '-auto-approve', '-refresh-only'],
      ['destroy', '-auto-approve', '-refresh=false'],
    ]) {
      const { text } = await workspace.fail(args);
      expect(text).toMatch(/sets bastion.passphrase, which the state does not hold.*store_secrets = true/s);
    }
    expect(JSON.parse(workspace.state()).resources).toEqual(JSON.parse(before).resources);

    const exec = ['exec', '--state', 'terraform.tfstate', '--', 'true'];
    expect((await jumphost(workspace, exec)).stderr).toContain('Give passphrase in JUMPHOST_PASSPHRASE');
    expect((await jumphost(workspace, exec, { JUMPHOST_PASSPHRASE: PASSPHRASE })).code).toBe(0);
    await workspace.destroy();
  });

  test('with `store_secrets` every command works, and without it the secret leaves at the next apply', async () => {
    const workspace = await createWorkspace(root({ store_secrets: true }), { core });
    await workspace.apply();
    await workspace.write(root({ store_secrets: true }, 2));
    await workspace.applySavedPlan();
    expect((await workspace.plan('-refresh-only')).text).not.toContain('jumphost_ssh.this has changed');

    await workspace.write(root({}, 3));
    await workspace.applySavedPlan();
    expect(workspace.state()).not.toContain(PASSPHRASE);
    await workspace.write(root({ store_secrets: true }, 3));
    await workspace.applySavedPlan();
    await workspace.destroy('-refresh=false');
  });
});

test('an earlier release refuses to store a secret unasked, and a later one takes it out of that state', async () => {
  const earlier = await createWorkspace(root(), { core: 'terraform-1.5.7' });
  const { text } = await earlier.fail(['plan']);
  expect(text).toMatch(/bastion.passphrase, and Terraform 1.5.7 writes.*store_secrets = true/s);
  await earlier.write(root({ store_secrets: true }));
  await earlier.apply();
  expect((await earlier.plan()).empty).toBe(true);

  const later = await createWorkspace({ 'main.tf': root({}, 2), 'terraform.tfstate': earlier.state() });
  expect(later.state()).toContain(PASSPHRASE);
  await later.applySavedPlan();
  expect(later.state()).not.toContain(PASSPHRASE);
});

test('a data source leaves its secret out of the state on any release, and so cannot be in a saved plan', async () => {
  const source = (more) => `${tunnelBlock('data source', { url: web.url, bastion, ...more })}
    resource "null_resource" "request" {
      triggers = { at = timestamp() }
      provisioner "local-exec" { command = "curl -fsS \${data.jumphost_ssh.this.local_url}" }
    }`;
  const workspace = await createWorkspace(source({}), { core: 'terraform-1.5.7' });
  await workspace.apply();
  expect(workspace.state()).not.toContain(PASSPHRASE);
  expect((await workspace.fail(['plan', '-out=plan'])).text).toContain('which the state does not hold');
  await workspace.write(source({ store_secrets: true }));
  await workspace.applySavedPlan();
});

test('a `proxy_url` with no password in it is no secret', async () => {
  const tunnel = {
    enabled: false,
    url: web.url,
    bastion: { hostname: 'b', proxy_url: 'http://proxy.internal:3128' },
  };
  for (const core of ['terraform-1.5.7', 'terraform-1.15.5'] as const) {
    const workspace = await createWorkspace(tunnelBlock('resource', tunnel), { core });
    await workspace.apply();
    expect(workspace.state()).toContain('proxy.internal');
    expect((await workspace.plan('-out=plan')).empty).toBe(true);
  }
});
