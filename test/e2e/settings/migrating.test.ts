import { createWorkspace, SOURCE, startHttpTarget, startSshd } from '../../support/index.ts';

const OLD_SOURCE = 'registry.terraform.io/jaysonsantos/jumphost';

let sshd, target;
beforeAll(async () => {
  [sshd, target] = await Promise.all([startSshd({ password: 'open sesame' }), startHttpTarget('still here')]);
});

/** Uses every name of the 2021 provider, and no other. */
const oldConfiguration = (credential) => `
  provider "jumphost" {
    hostname  = "localhost"
    port      = ${sshd.port}
    username  = "${sshd.username}"
    use_agent = false
    ${credential}
  }
  data "jumphost_ssh" "web" {
    hostname = "127.0.0.1"
    port     = "${target.port}"
  }
  data "http" "web" { url = "http://localhost:\${data.jumphost_ssh.web.local_port}/" }
  output "body" { value = data.http.web.response_body }
  output "id" { value = data.jumphost_ssh.web.id }
`;

// Its id was a number, and its port a random one.
const oldState = () =>
  JSON.stringify({
    version: 4,
    terraform_version: '0.14.7',
    serial: 1,
    lineage: '0b0c6a4e-6f0e-4c1b-9d55-3f1f3c0d2021',
    outputs: {},
    resources: [
      {
        mode: 'data',
        type: 'jumphost_ssh',
        name: 'web',
        provider: `provider["${OLD_SOURCE}"]`,
        instances: [
          {
            schema_version: 0,
            attributes: { hostname: '127.0.0.1', id: 1614556800, local_port: 41234, port: target.port },
          },
        ],
      },
    ],
  });

test('a configuration of the 2021 provider applies with a password, once it names the host key', async () => {
  const workspace = await createWorkspace(
    oldConfiguration(`password = "open sesame"\nhost_key = "${sshd.hostKey.publicKey}"`),
    {
      providers: ['http'],
    },
  );
  await workspace.apply();
  expect(workspace.outputs().body).toBe('still here');
});

test.each(['terraform-1.15.5', 'opentofu-1.11.5'])(
  'its state is taken over with replace-provider, and applies from a saved plan, in %s',
  async (core) => {
    const files = {
      'main.tf': oldConfiguration(`private_key = file("${sshd.key.file}")`),
      'terraform.tfstate': oldState(),
    };
    const workspace = await createWorkspace(files, { core, providers: ['http'] });

    await workspace.succeed(['state', 'replace-provider', '-auto-approve', OLD_SOURCE, SOURCE]);
    await workspace.init();
    await workspace.plan('-out=saved');
    await workspace.apply('saved');

    expect(workspace.outputs().body).toBe('still here');
    expect((await workspace.plan()).empty).toBe(true);
  },
);

test("the guide's replacement for the ssh-tunnel module connects directly when there is no gateway", async () => {
  const workspace = await createWorkspace(
    `variable "gateway_host" { default = "" }
    data "jumphost_ssh" "db" {
      hostname = "db.internal"
      port     = 5432
      enabled  = var.gateway_host != ""
      bastion  = { hostname = var.gateway_host }
    }
    output "address" { value = "\${data.jumphost_ssh.db.connect_host}:\${data.jumphost_ssh.db.connect_port}" }`,
    { providers: [] },
  );
  expect((await workspace.plan()).text).toContain('address = "db.internal:5432"');
});
