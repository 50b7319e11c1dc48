import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  generateKey,
  hcl,
  holdAtPrompt,
  procFile,
  providerBlock,
  requiredProviders,
  startEchoTarget,
  startGate,
  startHttpTarget,
  startSshd,
  startTcpTarget,
} from '../../support/index.ts';

let sshd, web, echo;

beforeEach(async () => {
  [sshd, web, echo] = await Promise.all([
    startSshd({ hosts: { 'internal.example.com': '127.0.0.1' } }),
    startHttpTarget('from behind the bastion'),
    startEchoTarget(),
  ]);
});

const fetchThroughTunnel = (extra = '') => `
  data "jumphost_ssh" "jumphost" {
    hostname = "internal.example.com"
    port     = ${web.port}
    ${extra}
  }
  data "http" "example" {
    url = "http://localhost:\${data.jumphost_ssh.jumphost.local_port}/"
  }
  output "body" { value = data.http.example.response_body }
`;

describe.each(['terraform-1.15.5', 'terraform-1.3.9', 'opentofu-1.11.5'])('%s', (core) => {
  test('a dependent reads through the tunnel, in the root and in a module, with an empty PATH', async () => {
    const workspace = await createWorkspace(
      {
        'main.tf': `
          ${providerBlock(sshd.settings)}
          ${fetchThroughTunnel()}
          module "inner" { source = "./inner" }
          output "inner" { value = module.inner.body }
        `,
        'inner/main.tf': requiredProviders(['http']) + fetchThroughTunnel('name = "inner"'),
      },
      { core, providers: ['http'], env: process.env.JUMPHOST_TEST_EXECUTABLE ? {} : { PATH: '' } },
    );

    await workspace.apply();

    expect(workspace.outputs()).toEqual({
      body: 'from behind the bastion',
      inner: 'from behind the bastion',
    });
    expect(sshd.logins()).toBe(1);
    await workspace.nothingLeft();
  });
});

test('each form carries traffic, and a second plan is empty', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "a" { url = "http://internal.example.com:${web.port}/data?x=1" }
    resource "jumphost_ssh" "b" {
      url  = "http://internal.example.com:${web.port}/resource"
      name = "b"
    }
    ephemeral "jumphost_ssh" "c" {
      url  = "http://internal.example.com:${web.port}/ephemeral"
      name = "c"
    }
    data "http" "a" { url = data.jumphost_ssh.a.local_url }
    data "http" "b" { url = jumphost_ssh.b.local_url }
    resource "null_resource" "c" {
      provisioner "local-exec" { command = "curl -sSf \${ephemeral.jumphost_ssh.c.local_url}" }
    }
    output "a" { value = { for name, value in data.jumphost_ssh.a : name => value if !contains(["resume", "bastion"], name) } }
    output "b" { value = jumphost_ssh.b.id }
  `);

  await workspace.apply();

  expect(web.requests.toSorted()).toEqual(['/data?x=1', '/ephemeral', '/resource']);
  const { a } = workspace.outputs();
  expect(a.local_port).toBeGreaterThanOrEqual(20000);
  expect(a.local_port).toBeLessThan(30000);
  expect(a).toMatchObject({
    local_host: '127.0.0.1',
    connect_host: '127.0.0.1',
    connect_port: a.local_port,
    local_address: `127.0.0.1:${a.local_port}`,
    local_url: `http://127.0.0.1:${a.local_port}/data?x=1`,
    tls_server_name: 'internal.example.com',
  });
  expect(sshd.logins()).toBe(1);
  expect((await workspace.plan()).empty).toBe(true);
  await workspace.destroy();
  await workspace.nothingLeft();
});

test('20 tunnels in parallel make one sidecar and one login, across plan and apply', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "many" {
      count = 10
      name  = "data-\${count.index}"
      port  = ${echo.port}
    }
    resource "jumphost_ssh" "many" {
      count = 10
      name  = "resource-\${count.index}"
      port  = ${echo.port}
    }
    output "ports" { value = join(",", data.jumphost_ssh.many[*].local_port, [for one in jumphost_ssh.many : one.local_port]) }
  `);

  const apply = await holdAtPrompt(workspace, ['-parallelism=20']);
  const ports = apply.output('ports').split(',').map(Number);
  expect(new Set(ports).size).toBe(20);
  expect(await Promise.all(ports.map((port) => exchange(port, `to ${port}`)))).toEqual(
    ports.map((port) => `to ${port}`),
  );
  expect(workspace.sidecarPids()).toHaveLength(1);
  await apply.approve();

  expect(workspace.outputs().ports).toBe(ports.join(','));
  expect(sshd.logins()).toBe(1);
  await workspace.nothingLeft();
});

test('a disabled tunnel connects to nothing and names the target, until it is enabled', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    variable "enabled" { default = false }
    resource "jumphost_ssh" "web" {
      url     = "http://127.0.0.1:${web.port}/path"
      enabled = var.enabled
    }
    data "jumphost_ssh" "db" {
      url     = "postgres://db.internal/app"
      enabled = false
    }
    data "http" "web" { url = jumphost_ssh.web.local_url }
    output "url" { value = jumphost_ssh.web.local_url }
    output "db" { value = [data.jumphost_ssh.db.connect_host, data.jumphost_ssh.db.connect_port, data.jumphost_ssh.db.local_address, data.jumphost_ssh.db.local_port] }
  `);

  await workspace.apply();
  expect(workspace.outputs()).toEqual({
    url: `${web.url}/path`,
    db: ['db.internal', 5432, 'db.internal:5432', null],
  });
  expect(sshd.log()).not.toContain('Connection from');

  await workspace.applySavedPlan('-var=enabled=true');
  expect(workspace.outputs().url).toMatch(/^http:\/\/127\.0\.0\.1:2\d{4}\/path$/);
  expect(web.requests).toEqual(['/path', '/path']);
});

test('local_host picks the address, and one that others can reach warns', async () => {
  const [port, other] = [await freePort(), await startTcpTarget((socket) => socket.end('other'))];
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "two" {
      port       = ${echo.port}
      local_host = "127.0.0.2"
      local_port = ${port}
    }
    data "jumphost_ssh" "three" {
      port       = ${other.port}
      local_host = "127.0.0.3"
      local_port = ${port}
    }
    data "jumphost_ssh" "open" {
      count      = 0
      port       = 1
      local_host = "0.0.0.0"
    }
    output "address" { value = data.jumphost_ssh.two.local_address }
  `);

  const apply = await holdAtPrompt(workspace);

  expect(apply.output('address')).toBe(`127.0.0.2:${port}`);
  expect(await exchange(port, 'two', '127.0.0.2')).toBe('two');
  expect(await exchange(port, '', '127.0.0.3')).toBe('other');
  expect(await acceptsConnections(port)).toBe(false);
  expect((await apply.approve()).text).toContain('The tunnel is open to other machines');
});

test('check_target = false opens a tunnel to a target that is not up yet', async () => {
  const port = await freePort();
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "later" {
      port         = ${port}
      check_target = false
    }
    output "port" { value = data.jumphost_ssh.later.local_port }
  `);

  const apply = await holdAtPrompt(workspace);
  await startEchoTarget(port);

  expect(await exchange(apply.port(), 'now')).toBe('now');
});

test('a wrong host key stops the run before any credential is sent', async () => {
  const impostor = await generateKey();
  const workspace = await createWorkspace(
    providerBlock({ ...sshd.settings, password: 'hunter2', host_key: impostor.publicKey }) +
      fetchThroughTunnel(),
  );

  const { text } = await workspace.fail(['apply', '-auto-approve']);

  expect(text).toContain('The host key does not match');
  expect(sshd.log()).toContain('Connection from');
  expect(sshd.log()).not.toMatch(/authenticating user|Accepted|Failed|Postponed/);
  expect(web.requests).toEqual([]);
  await workspace.nothingLeft();
});

test("the provider block's secrets appear in no state, argv, environment or log", async () => {
  const keyText = readFileSync(sshd.key.file, 'utf8');
  const secrets = [keyText.split('\n')[4], 'a-password-to-look-for'];
  const gate = await startGate();
  const settings = {
    ...sshd.settings,
    private_key_file: undefined,
    private_key: keyText,
    password: secrets[1],
  };
  const workspace = await createWorkspace(`
    ${providerBlock(settings)}
    ${fetchThroughTunnel()}
    resource "jumphost_ssh" "kept" { port = ${echo.port} }
    ${gate.block({ id: 'jumphost_ssh.kept.id' })}
  `);
  const traceFile = join(workspace.folder, 'trace.log');

  const terraform = workspace.spawn(['apply', '-auto-approve'], {
    env: { TF_LOG: 'trace', TF_LOG_PATH: traceFile },
  });
  await gate.reached(terraform);
  expect(workspace.processes()).toEqual(expect.arrayContaining(workspace.sidecarPids()));
  const visible = workspace
    .processes()
    .flatMap((pid) => [procFile(pid, 'cmdline'), procFile(pid, 'environ')]);
  gate.open();
  const { text } = await terraform.succeeded();

  const privateData = JSON.parse(workspace.state()).resources.map(({ instances }) =>
    atob(instances[0].private ?? ''),
  );
  const logs = [traceFile, ...workspace.runtimeFiles('.log')].map((file) => readFileSync(file, 'utf8'));
  expect(logs).toHaveLength(2);
  expect(workspace.state().replaceAll('\\', '')).toContain('"omitted":["password","private_key"]');
  const everything = [...visible, text, workspace.state(), ...privateData, ...logs].join('\n');
  expect(secrets.filter((secret) => everything.includes(secret))).toEqual([]);
});

test('validate rejects bad tunnel settings at their attribute, and connects to nothing', async () => {
  const cases = [
    [{ port: 70000 }, 'port', /65535/],
    [{ port: 80.5 }, 'port', /65535/],
    [{ port: 80, local_port: 0 }, 'local_port', /65535/],
    [{ port: 80, url: 'http://a' }, 'url', /Both `port` and `url`/],
    [{ url: 'http://a', socket_path: '/a' }, 'socket_path', /Both `url` and `socket_path`/],
    [{ hostname: 'db' }, 'hostname', /has no port/],
    [{ hostname: 'https://db', port: 443 }, 'hostname', /This is a URL/],
    [{ url: 'postgres://admin:hunter2@db/app' }, 'url', /user or a password/],
    [{ url: 'db.internal' }, 'url', /no port/],
    [{ url: 'https://' }, 'url', /names no host/],
    [{ socket_path: 'docker.sock' }, 'socket_path', /absolute/],
    [{ port: 80, local_host: 'example.com' }, 'local_host', /address of this machine/],
  ];
  const kinds = ['data', 'resource', 'ephemeral'];
  const blocks = cases.map(
    ([values], index) => `${kinds[index % 3]} "jumphost_ssh" "case${index}" ${hcl(values)}`,
  );
  const workspace = await createWorkspace([providerBlock(sshd.settings), ...blocks].join('\n'));

  const { diagnostics } = JSON.parse((await workspace.fail(['validate', '-json'])).stdout);

  expect(diagnostics).toHaveLength(cases.length);
  for (const [index, [, attribute, detail]] of cases.entries()) {
    const found = diagnostics.find(({ snippet }) => snippet.context.endsWith(`"case${index}"`));
    expect([found.snippet.code.trim().split(' ')[0], found.detail]).toEqual([
      attribute,
      expect.stringMatching(detail),
    ]);
    expect(found.detail).not.toContain('hunter2');
  }
  expect(sshd.log()).not.toContain('Connection from');
});

test('a data source with unknown provider settings fails and names the ways out', async () => {
  const workspace = await createWorkspace(`
    resource "terraform_data" "bastion" { input = "127.0.0.1" }
    provider "jumphost" { hostname = terraform_data.bastion.output }
    data "jumphost_ssh" "db" { port = 5432 }
  `);

  const { text } = await workspace.fail(['plan']);

  expect(text).toMatch(/not known yet.*`bastion`.*`depends_on`.*resource/s);
  expect(workspace.sidecarPids()).toEqual([]);
});

test('a key file that the apply itself writes is a warning in the plan, and logs in afterwards', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock({ ...sshd.settings, private_key_file: 'written_key' })}
    resource "terraform_data" "key" {
      provisioner "local-exec" { command = "cp ${sshd.key.file} written_key" }
    }
    resource "jumphost_ssh" "echo" {
      port       = ${echo.port}
      depends_on = [terraform_data.key]
    }
  `);

  const { text } = await workspace.apply();

  expect(text.match(/Warning: Cannot use the key/g)).toHaveLength(1);
  expect(sshd.logins()).toBe(1);
});
