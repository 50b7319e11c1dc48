import {
  createWorkspace,
  exchange,
  freePort,
  generateKey,
  holdAtPrompt,
  providerBlock,
  startEchoTarget,
  startHttpTarget,
  startSshd,
  startTcpTarget,
} from '../../support/index.ts';

let sshd, echo;

beforeEach(async () => {
  [sshd, echo] = await Promise.all([startSshd(), startEchoTarget()]);
});

const provider = (extra = {}) => providerBlock({ ...sshd.settings, connect_timeout: '3s', ...extra });
const fixed = (name, target, port) => `
  data "jumphost_ssh" "${name}" {
    port       = ${target.port}
    local_port = ${port}
  }
  output "${name}" { value = data.jumphost_ssh.${name}.local_port }
`;

test('of two roots with two runtime folders that ask for one port, the second fails and names the holder', async () => {
  const [port, web] = await Promise.all([freePort(), startHttpTarget()]);
  const first = await createWorkspace(provider() + fixed('port', echo, port));
  const second = await createWorkspace(`${provider()}${fixed('port', web, port)}
    data "http" "web" { url = "http://127.0.0.1:\${data.jumphost_ssh.port.local_port}" }`);
  await holdAtPrompt(first);
  const connectionsBefore = echo.connections();

  const { text } = await second.fail(['plan']);

  expect(text).toMatch(/The port is in use.*held by a jumphost sidecar of another runtime folder/);
  expect(echo.connections()).toBe(connectionsBefore);
  expect(await exchange(port, 'still mine')).toBe('still mine');
});

test('two roots with equal tunnels share the port, and it stays until the last has ended', async () => {
  const main = provider({ ssh_config_file: 'none' }) + fixed('port', echo, await freePort());
  const first = await createWorkspace(main);
  const second = await createWorkspace(main, {
    env: { JUMPHOST_RUNTIME_DIR: first.runtime, HOME: first.home },
  });
  const [one, other] = [await holdAtPrompt(first), await holdAtPrompt(second)];

  await one.approve();

  expect(await exchange(other.port(), 'shared')).toBe('shared');
  await other.approve();
  expect(sshd.logins()).toBe(1);
  await first.nothingLeft();
});

test('two blocks of one run conflict on a port', async () => {
  const [port, other] = await Promise.all([freePort(), startEchoTarget()]);
  const workspace = await createWorkspace(
    provider() + fixed('one', echo, port) + fixed('other', other, port),
  );

  expect((await workspace.fail(['plan'])).text).toMatch(/The port is in use.*a tunnel of this run/s);
});

test('a first choice of port that is held moves on to the next', async () => {
  const workspace = await createWorkspace(`
    ${provider()}
    data "jumphost_ssh" "echo" { port = ${echo.port} }
    output "port" { value = data.jumphost_ssh.echo.local_port }
  `);
  await workspace.apply();
  await workspace.nothingLeft();
  const stranger = await startTcpTarget((socket) => socket.end(), workspace.outputs().port);

  const apply = await holdAtPrompt(workspace);

  expect(apply.port()).not.toBe(stranger.port);
  expect(await exchange(apply.port(), 'moved')).toBe('moved');
  expect(stranger.connections()).toBe(0);
});

test("a stranger on a resource's port fails every command, until `name` moves the tunnel", async () => {
  const main = (name) => `
    ${provider()}
    resource "jumphost_ssh" "echo" {
      port = ${echo.port}
      name = "${name}"
    }
    output "port" { value = jumphost_ssh.echo.local_port }
  `;
  const workspace = await createWorkspace(main('before'));
  await workspace.apply();
  await workspace.nothingLeft();
  const stranger = await startTcpTarget((socket) => socket.end(), workspace.outputs().port);

  for (const command of [['plan'], ['plan', '-refresh-only'], ['destroy', '-auto-approve']]) {
    expect((await workspace.fail(command)).text).toMatch(
      new RegExp(`Error: The port is in use.*PID ${process.pid}`, 's'),
    );
  }

  await workspace.write(main('after'));
  await workspace.plan('-out=plan');
  await workspace.apply('plan');
  expect(workspace.outputs().port).not.toBe(stranger.port);
  expect(stranger.connections()).toBe(0);
});

test('a new resource keeps its planned port when the apply has other credentials than the plan', async () => {
  const second = await generateKey();
  sshd.authorize([sshd.key.publicKey, second.publicKey]);
  const workspace = await createWorkspace(`
    provider "jumphost" {
      hostname    = "127.0.0.1"
      port        = ${sshd.port}
      host_key    = "${sshd.hostKey.publicKey}"
      private_key = file(terraform.applying ? "${second.file}" : "${sshd.key.file}")
    }
    resource "jumphost_ssh" "echo" { port = ${echo.port} }
    output "port" { value = jumphost_ssh.echo.local_port }
  `);

  const apply = await holdAtPrompt(workspace);
  await apply.approve();

  expect(workspace.outputs().port).toBe(apply.port());
  expect(sshd.logins()).toBe(2);
  await workspace.nothingLeft();
});
