import { jumphost } from '../../support/command-line.ts';
import { behindProxy, holdTunnels } from '../../support/held-tunnels.ts';
import {
  createWorkspace,
  exchange,
  freePort,
  providerBlock,
  startEchoTarget,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { scratchFile } from '../../support/credentials.ts';
import { dialOnce } from '../../support/dialling.ts';

let first, second, settings;

beforeEach(async () => {
  first = await startSshd();
  second = await startSshd({ key: first.key });
  settings = {
    ...first.settings,
    host_key: `${first.hostKey.publicKey}\n${second.hostKey.publicKey}`,
    fallback_hostnames: [`127.0.0.1:${second.port}`],
  };
});

const main = (written, port) => `
  ${providerBlock(written)}
  resource "jumphost_ssh" "web" { url = "http://127.0.0.1:${port}" }
  data "http" "web" { url = jumphost_ssh.web.local_url }
  resource "null_resource" "user" {
    triggers = { again = var.again }
    provisioner "local-exec" { command = "curl -sSf \${jumphost_ssh.web.local_url}/applied" }
  }
  variable "again" { default = 0 }
`;

test('when the bastion in use dies, the next connection goes through another, and status says which', async () => {
  const echo = await startEchoTarget();
  const { ports, workspace, apply } = await holdTunnels(settings, { echo: echo.port });
  const inUse = async () => JSON.parse((await jumphost(workspace, ['status', '--json'])).stdout)[0].inUse;
  expect(await inUse()).toBe(`${first.username}@127.0.0.1:${first.port}`);
  expect(second.log()).not.toContain('Connection from');

  await first.stop();

  expect(await exchange(ports.echo, 'ping')).toBe('ping');
  expect(await inUse()).toBe(`${first.username}@127.0.0.1:${second.port}`);
  expect((await jumphost(workspace, ['status'])).stdout).toMatch(new RegExp(`In use: .*:${second.port}`));
  expect((await apply.approve()).text).toMatch(/Warning: A fallback bastion is in use.*was refused/);
});

test('adding fallbacks moves no port, and a saved plan gets past a silent first bastion', async () => {
  const web = await startHttpTarget();
  const { proxy } = await behindProxy(first);
  const written = { ...settings, port: proxy.port, connect_timeout: '1h' };
  const workspace = await createWorkspace(main({ ...written, fallback_hostnames: [] }, web.port));
  const portOf = async () => /local_port += (\d+)/.exec((await workspace.plan()).stdout)[1];
  const before = await portOf();
  await workspace.write(main(written, web.port));
  expect(await portOf()).toBe(before);
  await workspace.apply();
  web.requests.length = 0;

  proxy.admit('hold');
  const { plan } = await workspace.applySavedPlan('-var=again=1');

  expect(plan.text).toMatch(/A fallback bastion is in use.*no SSH greeting arrived in time/);
  expect(web.requests).toContain('/applied');
  expect(second.logins()).toBe(2);
});

test("a changed host key is not hidden, and if all fail, each one's cause is given", async () => {
  const tunnel = (written) => `${providerBlock(written)}\ndata "jumphost_socks" "all" {}`;
  const workspace = await createWorkspace(tunnel({ ...settings, host_key: second.hostKey.publicKey }));
  expect((await workspace.fail(['plan'])).text).toContain('Error: The host key does not match');
  expect(second.logins()).toBe(0);

  first.authorize([]);
  const closed = await freePort();
  await workspace.write(
    tunnel({ ...settings, fallback_hostnames: [`127.0.0.1:${closed}`], connect_timeout: '5s' }),
  );
  expect((await workspace.fail(['plan'])).text).toMatch(
    new RegExp(`Error: None of the bastions could be used.*:${first.port}: .*:${closed}: .*was refused`),
  );
});

test('a fallback may be an alias, and a hop before the bastions sees one login', async () => {
  const jump = await startSshd();
  await first.stop();
  const link = await dialOnce({
    ...settings,
    port: null,
    hostname: 'main',
    fallback_hostnames: ['main', ' spare '],
    via: [jump.settings],
    ssh_config_file: scratchFile(
      `Host main\nPort ${first.port}\nHost spare\nPort ${second.port}\nHost main spare\nHostName 127.0.0.1`,
    ),
  });

  expect(link.name).toContain(`:${second.port} (2 of 2)`);
  expect([jump.logins(), second.logins()]).toEqual([1, 1]);
});
