import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { connect } from 'node:net';
import { sidecarLog } from '../../support/held-tunnels.ts';
import { createWorkspace, holdAtPrompt, providerBlock, startGate, waitFor } from '../../support/index.ts';
import { dependent, siteAt, startSite } from '../../support/sites.ts';

let site;
beforeAll(async () => {
  site = await startSite('staging');
});
beforeEach(() => void site.takeRequests());

const newTunnel = (dependents = dependent('web', 'jumphost_ssh.web.local_address')) => `
  ${providerBlock(site.settings)}
  resource "jumphost_ssh" "web" {
    name = "web"
    url  = "http://10.0.0.5"
  }
  ${dependents}
  output "port" { value = jumphost_ssh.web.local_port }`;

const count = (text, part) => text.split(part).length - 1;

test('a new tunnel keeps its planned port when the runtime folder is deleted before the apply', async () => {
  const workspace = await createWorkspace(newTunnel());
  const apply = await holdAtPrompt(workspace);

  rmSync(workspace.runtime, { recursive: true });
  await apply.approve();

  expect(workspace.outputs().port).toBe(apply.port());
  expect(site.takeRequests()).toEqual(['10.0.0.5/web/create']);
  await workspace.nothingLeft();
});

test('with 128 descriptors, connections past them are reset and reported, and the apply keeps its port', async () => {
  const workspace = await createWorkspace(newTunnel(''));
  const apply = await holdAtPrompt(workspace, [], {
    wrapper: ['/bin/sh', '-c', 'ulimit -n 128 && exec "$@"', 'sh'],
  });

  const outcomes = [];
  const sockets = [];
  for (let made = 0; made < 150; made++) {
    const socket = connect(apply.port(), '127.0.0.1');
    sockets.push(socket.on('error', () => {}));
    // A client that has sent nothing is the one that would see a clean end.
    const outcome = new Promise((resolve) => {
      socket
        .resume()
        .once('end', () => resolve('ended'))
        .once('error', () => resolve('reset'));
    });
    await once(socket, 'connect').catch(() => {});
    outcomes.push(outcome);
  }
  await outcomes.at(-1);
  const { text } = await apply.approve();

  for (const socket of sockets) socket.destroy();
  const settled = await Promise.all(outcomes.map((outcome) => Promise.race([outcome, 'open'])));
  expect(settled).not.toContain('ended');
  expect(settled[0]).toBe('open');
  expect(settled.at(-1)).toBe('reset');
  expect(workspace.outputs()).toEqual({ port: apply.port() });
  expect(text).toMatch(
    new RegExp(`Warning: A limit was reached.*"web" at 127.0.0.1:${apply.port()} to 10.0.0.5:80.*ulimit -n`),
  );
  expect(sidecarLog(workspace)).toContain('as many files and connections open');
});

test("a sidecar that is killed with its keeper during an apply is reported once at the provider's next call, which reopens its ports", async () => {
  const gate = await startGate();
  const workspace = await createWorkspace(`
    ${providerBlock(site.settings)}
    data "jumphost_ssh" "early" { url = "http://10.0.0.6" }
    resource "terraform_data" "start" {}
    ${gate.block({ id: 'terraform_data.start.id' })}
    resource "jumphost_ssh" "late" {
      count      = 3
      url        = "http://10.0.0.7"
      depends_on = [data.http.gate]
    }
    ${dependent('early', 'data.jumphost_ssh.early.local_address', 'depends_on = [jumphost_ssh.late]')}`);
  const apply = workspace.spawn(['apply', '-auto-approve', '-json']);
  await gate.reached(apply);
  const [sidecar] = workspace.sidecarPids();

  await workspace.killWithKeepers();
  gate.open();

  const { text } = await apply.succeeded();
  expect(count(text, `The sidecar with PID ${sidecar} was ended`)).toBe(1);
  expect(text).toMatch(/to 10\.0\.0\.6:80.*The same ports are open again.*connection refused/);
  expect(site.takeRequests()).toEqual(['10.0.0.6/early/create']);
  await workspace.nothingLeft();
});

test('each reset reaches the output once, with its tunnel and its cause', async () => {
  const workspace = await createWorkspace(`${newTunnel()}
    data "jumphost_ssh" "shut" {
      hostname     = "10.0.0.5"
      port         = 81
      check_target = false
    }
    data "jumphost_socks" "proxy" {}
    output "shut" { value = data.jumphost_ssh.shut.local_port }
    output "proxy" { value = data.jumphost_socks.proxy.local_port }`);
  const apply = await holdAtPrompt(workspace);
  const tunnelAt = (name) => `at 127.0.0.1:${apply.port(name)} to`;

  for (let tries = 0; tries < 3; tries++) await expect(siteAt(apply.port('shut'))).rejects.toThrow();
  await siteAt(apply.port('proxy'), '/as-to-a-server');
  const cut = connect(apply.port(), '127.0.0.1');
  cut.write('GET /kept HTTP/1.1\r\nHost: web\r\n\r\n');
  await once(cut, 'data');
  site.sshd.dropSessions();
  await once(cut, 'error');
  await waitFor('the loss to be logged', () => sidecarLog(workspace).includes('was lost'));

  const { text } = await apply.approve();
  expect(text).toMatch(new RegExp(`cannot reach the target.*?${tunnelAt('shut')} 10.0.0.5:81 failed`));
  expect(text).toMatch(new RegExp(`did not understand a client.*?${tunnelAt('proxy')} SOCKS`));
  expect(text).toMatch(new RegExp(`bastion was lost.*?"web" ${tunnelAt('port')} 10.0.0.5:80 failed`));
  expect(count(text, 'Warning:')).toBe(3);
  expect(text).not.toContain('similar warning');
});
