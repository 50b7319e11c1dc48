import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  generateKey,
  hcl,
  holdAtPrompt,
  onCleanUp,
  providerBlock,
  scratchFolder,
  startEchoTarget,
  startGate,
  startHttpTarget,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let sshd, remotePort;

beforeEach(async () => {
  [sshd, remotePort] = await Promise.all([startSshd(), freePort()]);
});

const reverse = (form, service) => `
  ${form} "jumphost_reverse" "service" {
    remote_port = ${remotePort}
    port        = ${service.port}
  }
`;

test('a Unix socket on the bastion is reached, across a dropped connection', async () => {
  const path = join(scratchFolder(), 'service.sock');
  const server = createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket));
  await once(server.listen(path), 'listening');
  onCleanUp(() => server.close());
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "service" { socket_path = "${path}" }
    output "port" { value = data.jumphost_ssh.service.local_port }
  `);
  const apply = await holdAtPrompt(workspace);
  expect(await exchange(apply.port(), 'before')).toBe('before');

  sshd.dropSessions();

  expect(await exchange(apply.port(), 'after')).toBe('after');
  expect(sshd.logins()).toBe(2);
});

test('a missing Unix socket is an error at `socket_path`', async () => {
  const workspace = await createWorkspace(`
    ${providerBlock({ ...sshd.settings, connect_timeout: '3s' })}
    data "jumphost_ssh" "service" {
      socket_path = "/no/such.sock"
    }
  `);

  expect((await workspace.fail(['plan'])).text).toMatch(
    /Error: The bastion .*socket_path = .*\/no\/such\.sock/,
  );
});

test('a reverse forward is set up again after a dropped connection, and ends with the run', async () => {
  const echo = await startEchoTarget();
  const workspace = await createWorkspace(providerBlock(sshd.settings) + reverse('resource', echo));
  const apply = await holdAtPrompt(workspace);
  expect(await exchange(remotePort, 'before')).toBe('before');

  sshd.dropSessions();
  await waitFor(
    'the bastion to listen again',
    async () => sshd.logins() === 2 && (await acceptsConnections(remotePort)),
  );
  expect(await exchange(remotePort, 'after')).toBe('after');

  await echo.stop();
  // With nothing sent from this side, only the sidecar can end the connection.
  await once(connect(remotePort, '127.0.0.1').resume(), 'close');
  const { text } = await apply.approve();
  expect(text).toMatch(new RegExp(`Warning: Cannot reach the local service.*localhost:${echo.port}`));
  await workspace.nothingLeft();
  await waitFor('the bastion to stop listening', async () => !(await acceptsConnections(remotePort)));
});

test.each(['data', 'resource', 'ephemeral'])(
  'a reverse forward as %s is there when a saved plan is applied',
  async (form) => {
    const web = await startHttpTarget();
    const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    ${reverse(form, web)}
    variable "round" { default = "first" }
    resource "null_resource" "private_host" {
      triggers = { round = var.round }
      provisioner "local-exec" {
        command = "curl -sSf http://127.0.0.1:\${${form === 'resource' ? '' : `${form}.`}jumphost_reverse.service.remote_port}/\${var.round}"
      }
    }
  `);

    for (const round of ['first', 'second']) {
      await workspace.applySavedPlan(`-var=round=${round}`);
    }

    expect(web.requests).toEqual(['/first', '/second']);
    await workspace.nothingLeft();
  },
);

test('a reverse forward follows a new service and a rotated key, and closes', async () => {
  const [before, after, key, gate] = await Promise.all([
    startEchoTarget(),
    startEchoTarget(),
    generateKey(),
    startGate(),
  ]);
  const main = (service, keyFile) => `
    resource "jumphost_reverse" "service" {
      remote_port = ${remotePort}
      port        = ${service.port}
      bastion     = ${hcl({ ...sshd.settings, private_key_file: keyFile })}
    }
  `;
  sshd.authorize([sshd.key.publicKey, key.publicKey]);
  const workspace = await createWorkspace(main(before, sshd.key.file));
  await workspace.apply();
  await workspace.write(`
    ${main(after, key.file)}
    resource "jumphost_close" "service" { tunnel_id = jumphost_reverse.service.id }
    ${gate.block({ closed: 'jumphost_close.service.id' })}
  `);

  const apply = await holdAtPrompt(workspace);
  expect(await exchange(remotePort, 'moved')).toBe('moved');
  expect([before.connections(), after.connections()]).toEqual([0, 1]);
  void apply.approve().catch(() => {});

  await gate.reached(apply.terraform);
  expect(await acceptsConnections(remotePort)).toBe(false);
});

test('a remote port that is held is an error at `remote_port`', async () => {
  const stranger = await startEchoTarget(remotePort);
  const workspace = await createWorkspace(
    providerBlock(sshd.settings) +
      reverse('data', stranger).replace('remote_port', 'remote_host = "127.0.0.1"\nremote_port'),
  );

  const { text } = await workspace.fail(['plan']);

  expect(text).toMatch(/The bastion refused to listen.*remote_port = .*PermitListen/);
});

describe('a bastion with GatewayPorts yes', () => {
  let open, service;
  beforeEach(async () => {
    [open, service] = await Promise.all([startSshd({ config: ['GatewayPorts yes'] }), startEchoTarget()]);
  });

  test.each(['data', 'resource'])(
    'fails a %s block with no `remote_host`, and the port is closed again',
    async (form) => {
      const workspace = await createWorkspace(providerBlock(open.settings) + reverse(form, service));

      const { text } = await workspace.fail(['apply', '-auto-approve']);

      expect(text).toMatch(/Error:.*GatewayPorts.*remote_host = "0.0.0.0"/);
      await waitFor('the port to close', async () => !(await acceptsConnections(remotePort)));
      expect(service.connections()).toBe(0);
    },
  );

  test('serves a block that asks for every address', async () => {
    const everywhere = reverse('resource', service).replace(
      'remote_port',
      'remote_host = "0.0.0.0"\nremote_port',
    );

    await holdAtPrompt(await createWorkspace(providerBlock(open.settings) + everywhere));

    expect(await exchange(remotePort, 'ping', '127.0.0.2')).toBe('ping');
  });
});
