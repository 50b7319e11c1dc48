import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startContestedBastion } from '../../support/impostor.ts';
import {
  createWorkspace,
  expression,
  freePort,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { tunnelBlock, tunnelReference } from '../../support/phases/story.ts';
import { FORMS } from '../../support/phases/table.ts';

const core = 'opentofu-1.11.5';
const KEY = "it's a long enough passphrase";

const encryption = (keyProvider = 'pbkdf2', settings = 'passphrase = var.key\niterations = 200000') => `
  variable "key" { sensitive = true }
  terraform {
    encryption {
      key_provider "${keyProvider}" "this" {
        ${settings}
      }
      method "aes_gcm" "this" { keys = key_provider.${keyProvider}.this }
      plan { method = method.aes_gcm.this }
    }
  }
`;

const request = (tunnel) => `
  resource "null_resource" "request" {
    triggers = { at = timestamp() }
    provisioner "local-exec" { command = "touch changed && curl -fsS \${${tunnel}.local_url}" }
  }`;

test.each(FORMS)('a second encrypted plan applies with the %s form, and no warning', async (form) => {
  const [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
  const settings = { ...sshd.settings, private_key_file: undefined, private_key: sshd.key.privateKey };
  const workspace = await createWorkspace(
    encryption() +
      providerBlock(settings) +
      tunnelBlock(form, { url: web.url }) +
      request(tunnelReference(form)),
    { core, providers: ['null'] },
  );
  await workspace.apply(`-var=key=${KEY}`);
  await workspace.plan('-out=plan', `-var=key=${KEY}`);
  expect(workspace.read('plan')).toContain('encrypted_data');
  await workspace.forget();

  expect((await workspace.apply('-var', `key=${KEY}`, 'plan')).text).not.toContain('Warning');
  expect(web.requests).toHaveLength(2);
});

test('encrypted plans make a bastion and its tunnel, move the tunnel, and replace it on a port that is set', async () => {
  const [sshd, ...webs] = await Promise.all([
    startSshd({ hosts: { 'web.internal': '127.0.0.1' } }),
    ...[1, 2, 3].map(() => startHttpTarget()),
  ]);
  const hostname = expression('null_resource.bastion.id == "" ? null : "127.0.0.1"');
  const workspace = await createWorkspace('', { core, providers: ['null'], env: { TF_VAR_key: KEY } });
  const local_port = await freePort();
  const changes = [[0], [1], [1, { local_port }], [2, { local_port, name: 'new' }]] as const;
  for (const [index, more] of changes) {
    await workspace.write(`${encryption()}
      resource "null_resource" "bastion" {}
      ${providerBlock({ ...sshd.settings, hostname })}
      ${tunnelBlock('resource', { url: `http://web.internal:${webs[index].port}`, ...more })}
      ${request('jumphost_ssh.this')}`);
    await workspace.applySavedPlan();
  }
  expect(webs.map(({ requests }) => requests.length)).toEqual([1, 2, 1]);
});

test('an encrypted plan stops before any change at an impostor, at another bastion, and if it cannot be shown', async () => {
  const [{ settings, impostor, answerWith }, web] = await Promise.all([
    startContestedBastion(),
    startHttpTarget(),
  ]);
  const workspace = await createWorkspace('', { core, providers: ['null'] });
  Object.assign(workspace.env, { TF_VAR_key: KEY, JUMPHOST_HOSTNAME: '127.0.0.1' });
  // A key service that can be told to refuse all but the apply itself.
  const service = join(workspace.folder, 'keys');
  const key = Buffer.alloc(32, 7).toString('base64');
  writeFileSync(
    service,
    `#!/bin/sh
    if [ -n "$REFUSE" ] && grep -qa show /proc/$PPID/cmdline; then echo 'the key service says no' >&2; exit 1; fi
    echo '{"magic":"OpenTofu-External-Key-Provider","version":1}'
    cat > /dev/null
    echo '{"keys":{"encryption_key":"${key}","decryption_key":"${key}"},"meta":{"external_data":{}}}'`,
  );
  chmodSync(service, 0o755);
  const root = `${encryption('external', `command = ["${service}"]`)}
    ${providerBlock({ ...settings, hostname: undefined })}
    ${tunnelBlock('resource', { url: web.url })}`;
  await workspace.write(root);
  await workspace.apply();
  await workspace.write(root + request('jumphost_ssh.this'));
  await workspace.plan('-out=plan');
  await workspace.forget();

  const failure = async (env?) => (await workspace.fail(['apply', 'plan'], { env })).text;
  expect(await failure({ REFUSE: '1' })).toMatch(
    /plan is encrypted.*stopped before it changed anything.*It said/s,
  );
  expect(await failure({ JUMPHOST_HOSTNAME: 'localhost' })).toContain('The plan was made through 127.0.0.1');
  await answerWith('impostor');
  expect(await failure()).toContain('The host key does not match');
  expect([existsSync(join(workspace.root, 'changed')), impostor.logins()]).toEqual([false, 0]);
  await answerWith('real');
  await workspace.apply('plan');
  expect(web.requests).toHaveLength(1);
});
