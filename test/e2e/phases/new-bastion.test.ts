import {
  createWorkspace,
  expression,
  providerBlock,
  startHttpTarget,
  startSshd,
  WITH_PIPES,
} from '../../support/index.ts';
import { tunnelBlock } from '../../support/phases/story.ts';

let sshd, web, settings;
beforeAll(async () => {
  [sshd, web] = await Promise.all([startSshd({ hosts: { 'web.internal': '127.0.0.1' } }), startHttpTarget()]);
  settings = {
    ...sshd.settings,
    hostname: expression('null_resource.bastion.id == "" ? null : "127.0.0.1"'),
  };
});

const url = () => `http://web.internal:${web.port}`;
const root = (rest) => `resource "null_resource" "bastion" {}
  ${providerBlock(settings)}
  ${tunnelBlock('resource', { url: url() })}
  ${tunnelBlock('resource', { url: url() }, 'twin')}
  ${tunnelBlock('resource', { url: url(), name: 'own', bastion: settings }, 'own')}
  ${tunnelBlock('resource', { url: url(), bastion: { ...sshd.settings, hostname: 'localhost' } }, 'known')}
  ${rest}`;

test.each([
  ['terraform-1.15.5', 'apply'],
  ['terraform-1.5.7', 'applySavedPlan'],
] as const)(
  'a known target has known outputs while its bastion is still to be made (%s, %s)',
  async (core, apply) => {
    // `for_each` takes only known values.
    const workspace = await createWorkspace(
      root(`resource "null_resource" "request" {
      for_each = toset([for tunnel in [jumphost_ssh.this, jumphost_ssh.twin, jumphost_ssh.own] : tunnel.local_url])
      provisioner "local-exec" { command = "curl -fsS \${each.key}" }
    }
    output "host" { value = jumphost_ssh.this.host_header }`),
      { core },
    );
    const before = web.requests.length;
    await workspace[apply]();
    expect(web.requests).toHaveLength(before + 2);
    expect(workspace.outputs()).toEqual({ host: `web.internal:${web.port}` });
    expect((await workspace.plan()).empty).toBe(true);
  },
);

test('a dependent that connects while planning is told to apply the bastion first', async () => {
  const workspace = await createWorkspace(
    root('locals { url = jumphost_ssh.this.local_url }\ndata "http" "web" { url = local.url }'),
  );
  const piped = { wrapper: WITH_PIPES };
  expect((await workspace.fail(['plan'], piped)).text).toContain('apply that first, with `-target`');
  await workspace.apply('-target=null_resource.bastion');
  await workspace.apply();
});
