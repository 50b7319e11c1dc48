import { createWorkspace, hcl, providerBlock, startHttpTarget, startSshd } from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { lateRequest } from '../../support/phases/late-request.ts';
import { tunnelBlock } from '../../support/phases/story.ts';

test('values as people paste them work in every form, keep their port, and plan no change', async () => {
  const [sshd, web] = await Promise.all([
    startSshd({ password: ' spaces count ' }),
    startHttpTarget('private'),
  ]);
  const pasted = {
    hostname: ' 127.0.0.1\n',
    port: sshd.port,
    username: `${sshd.username}\r\n`,
    private_key_file: `"${sshd.key.file}"\n`,
    host_key: `ED25519 key fingerprint is ${sshd.hostKey.fingerprint}.\n`,
    host_key_policy: 'Strict ',
    connect_timeout: ' 1m 30s',
  };
  const alias = {
    hostname: 'prod/eu=1',
    ssh_config_file: 'config\n',
    password: ' spaces count \n',
    host_key: pasted.host_key,
  };
  const workspace = await createWorkspace(
    `${providerBlock({ host_key: pasted.host_key })}
    ${tunnelBlock('resource', { url: `${web.url}/path\n`, local_host: ' 127.0.0.1', bastion: pasted }, 'pasted')}
    ${tunnelBlock('data source', { url: `${web.url}/path`, bastion: sshd.settings, name: '' }, 'clean')}
    ${tunnelBlock('data source', { url: ` ${web.url}/path`, bastion: pasted, name: '' }, 'pasted')}
    ${tunnelBlock('data source', { url: `jdbc:sqlserver://127.0.0.1:${web.port};databaseName=x` }, 'jdbc')}
    ${tunnelBlock('ephemeral', { hostname: '127.0.0.1\n', port: web.port, bastion: pasted, name: 'e' })}
    ${tunnelBlock('data source', { port: web.port, bastion: alias, store_secrets: true }, 'alias')}
    ${lateRequest('resource', 'jumphost_ssh.pasted')}
    ${lateRequest('jdbc', 'data.jumphost_ssh.jdbc')}
    ${lateRequest('alias', 'data.jumphost_ssh.alias')}
    output "urls" { value = [jumphost_ssh.pasted.local_url, data.jumphost_ssh.jdbc.local_url] }
    output "same" { value = data.jumphost_ssh.clean.id == data.jumphost_ssh.pasted.id }`,
    {
      providers: ['http'],
      env: {
        JUMPHOST_HOSTNAME: '"127.0.0.1"\r\n',
        JUMPHOST_PORT: ` ${sshd.port}\n`,
        JUMPHOST_PASSWORD: ' spaces count \r\n',
      },
    },
  );
  writeFiles(workspace.root, { config: `Host prod/eu=1\nHostName 127.0.0.1\nPort ${sshd.port}\n` });
  await workspace.applySavedPlan();

  expect(workspace.outputs()).toEqual({
    resource: 'private',
    jdbc: 'private',
    alias: 'private',
    same: true,
    urls: [
      expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/path$/),
      expect.stringMatching(/^jdbc:sqlserver:\/\/127\.0\.0\.1:\d+;databaseName=x$/),
    ],
  });
  expect((await workspace.plan()).empty).toBe(true);
});

test('names that Terraform would drop from an object are caught, with the right name', async () => {
  const hop = { hostname: 'outer', proxy_command: ['nc', '%h', '%p'], connect_timeout: '5s' };
  const bastion = { host: 'bastion', hostkey: 'SECRET', user: 'me', username: 'me', access: 'run' };
  const workspace = await createWorkspace(
    `${providerBlock({ alias: 'hops', hostname: 'bastion', via: [hop] })}
    data "jumphost_socks" "any" { provider = jumphost.hops }
    resource "jumphost_ssh" "any" {
      port    = 80
      bastion = ${hcl({ ...bastion, via: [{ hostname: 'outer', user: 'me' }] })}
    }`,
    { providers: [] },
  );
  const { diagnostics } = JSON.parse((await workspace.fail(['validate', '-json'])).stdout);

  expect(diagnostics.map(({ severity, detail }) => `${severity}: ${detail}`).sort()).toEqual([
    expect.stringMatching(/^error: bastion.access would be ignored.*provider block/),
    expect.stringMatching(/^error: bastion.host would be ignored.*`hostname`/),
    expect.stringMatching(/^error: bastion.hostkey would be ignored.*`host_key`/),
    expect.stringMatching(/^error: bastion.via\[0\].user would be ignored.*`username`/),
    expect.stringMatching(/^error: via\[0\].proxy_command would be ignored.*beside `via`/),
    expect.stringMatching(/^warning: bastion.user would be ignored.*`username`/),
    expect.stringMatching(/^warning: via\[0\].connect_timeout would be ignored/),
  ]);
});
