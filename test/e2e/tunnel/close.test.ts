import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  isRunning,
  providerBlock,
  requiredProviders,
  startEchoTarget,
  startGate,
  startHttpTarget,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let sshd, echo, gate, port;

beforeEach(async () => {
  [sshd, echo, gate, port] = await Promise.all([startSshd(), startEchoTarget(), startGate(), freePort()]);
});

const tunnel = (form) => `
  ${form} "jumphost_ssh" "echo" {
    port       = ${echo.port}
    local_port = ${port}
  }
`;

const pair = () => `
  ${providerBlock(sshd.settings)}
  variable "round" { default = "1" }
  ${tunnel('resource')}
  resource "jumphost_close" "echo" {
    tunnel_id = jumphost_ssh.echo.id
    triggers  = { round = var.round }
  }
`;

test('after the pair of resources the port refuses connections, and the sidecar has ended', async () => {
  const workspace = await createWorkspace(pair() + gate.block({ closed: 'jumphost_close.echo.id' }));

  const apply = workspace.spawn(['apply', '-auto-approve']);
  await gate.reached(apply);

  expect(await acceptsConnections(port)).toBe(false);
  expect(workspace.sidecarPids()).toEqual([]);
  await waitFor('the SSH session to end', () => sshd.sessions() === 0);
  gate.open();
  await apply.succeeded();
  expect((await workspace.plan()).empty).toBe(true);
});

test.each([
  ['a change of triggers', '-var=round=2'],
  ['replacing the tunnel', '-replace=jumphost_ssh.echo'],
])('%s closes again', async (_, flag) => {
  const workspace = await createWorkspace(pair());
  await workspace.apply();
  await workspace.write(pair() + gate.block({ closed: 'jumphost_close.echo.id' }));

  await gate.reached(workspace.spawn(['apply', '-auto-approve', flag]));

  expect(await acceptsConnections(port)).toBe(false);
});

test("in a module used twice, one's close does not cut off the other", async () => {
  const web = await startHttpTarget();
  const workspace = await createWorkspace({
    'main.tf': `
      ${providerBlock(sshd.settings)}
      module "first" { source = "./use" }
      module "second" {
        source = "./use"
        after  = module.first.closed
      }
      output "ports" { value = [module.first.port, module.second.port] }
    `,
    'use/main.tf': `
      ${requiredProviders(['http'])}
      variable "after" { default = "" }
      resource "jumphost_ssh" "web" { url = "${web.url}" }
      data "http" "web" { url = "\${jumphost_ssh.web.local_url}/\${var.after == "" ? "first" : "second"}" }
      resource "jumphost_close" "web" {
        tunnel_id  = jumphost_ssh.web.id
        depends_on = [data.http.web]
      }
      output "closed" { value = jumphost_close.web.id }
      output "port" { value = jumphost_ssh.web.local_port }
    `,
  });

  await workspace.apply();

  expect(web.requests).toEqual(['/first', '/second']);
  expect(new Set(workspace.outputs().ports).size).toBe(1);
  expect(sshd.logins()).toBe(1);
});

test.each([
  ['data', 'data'],
  ['data', 'resource'],
  ['resource', 'data'],
])('a %s tunnel closed by a %s gives up the login, and dials again if it is used', async (opener, closer) => {
  const reference = (form, type) => `${form === 'data' ? 'data.' : ''}${type}.echo`;
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    ${tunnel(opener)}
    ${closer} "jumphost_close" "echo" { tunnel_id = ${reference(opener, 'jumphost_ssh')}.id }
    ${gate.block({ closed: `${reference(closer, 'jumphost_close')}.id` })}
  `);

  const apply = workspace.spawn(['apply', '-auto-approve']);
  await gate.reached(apply);
  await waitFor('the SSH session to end', () => sshd.sessions() === 0);

  expect(await exchange(port, 'again')).toBe('again');
  expect(sshd.logins()).toBe(2);
  gate.open();
  await apply.succeeded();
  await workspace.nothingLeft();
});

test('linger keeps the login for the next run, but not the port', async () => {
  const workspace = await createWorkspace(
    providerBlock({ ...sshd.settings, linger: '10m' }) + tunnel('data'),
  );

  await workspace.apply();
  const [sidecar] = workspace.sidecarPids();
  await waitFor('the port to close', async () => !(await acceptsConnections(port)));
  await workspace.apply();

  expect(workspace.sidecarPids()).toEqual([sidecar]);
  expect(sshd.logins()).toBe(1);

  const brief = providerBlock({ ...sshd.settings, linger: '1s' }) + tunnel('data');
  await workspace.write(brief);
  await workspace.apply();
  expect(sshd.logins()).toBe(1);

  // By itself the short linger ends its login. It has not cut the longer one short.
  const alone = await createWorkspace(brief);
  await alone.apply();
  await alone.nothingLeft();
  expect(sshd.logins()).toBe(2);
  expect(isRunning(sidecar)).toBe(true);
});
