// Clients that write and leave, just before their tunnel closes.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost, routeTo, startJumphost } from '../../support/command-line.ts';
import { behindProxy, holdTunnels } from '../../support/held-tunnels.ts';
import {
  childrenOf,
  createWorkspace,
  exchange,
  freePort,
  holdAtPrompt,
  providerBlock,
  scratchFolder,
  startSshd,
  startTcpTarget,
} from '../../support/index.ts';
import {
  answerTransfer,
  arrivalOf,
  deposit,
  depositBytes,
  HEADER_BYTES,
  startOf,
} from '../../support/traffic.ts';

const FOUR_MBITS = { up: 500_000 };
const NOT_ARRIVED = 'not all that it sent is known to have arrived';
let sshd, target, proxy, settings;
let seed = 0;

beforeAll(async () => {
  [sshd, target] = await Promise.all([startSshd(), startTcpTarget(answerTransfer)]);
});

beforeEach(async () => {
  ({ proxy, settings } = await behindProxy(sshd));
});

/** A file that the target checks, and what it made of it. */
function upload(up, more = {}) {
  const file = join(scratchFolder(), 'upload');
  writeFileSync(file, depositBytes({ seed: ++seed, up, ...more }));
  void startOf(seed).then(() => writeFileSync(`${file}.started`, ''));
  return { file, arrived: arrivalOf(seed) };
}

/** Writes the file to descriptor 3, and stays until the tunnel has admitted the connection. */
const write = (file) =>
  `head -c${HEADER_BYTES} ${file} >&3; until [ -e ${file}.started ]; do sleep 0.05; done; ` +
  `tail -c+${HEADER_BYTES + 1} ${file} >&3`;
const send = (file, port) => `{ ${write(file)}; } 3<>/dev/tcp/127.0.0.1/${port}`;

describe('jumphost exec', () => {
  let workspace;
  const exec = (port, script, ...options) => [
    ...['exec', ...routeTo({ settings }), `127.0.0.1:${port}`, ...options],
    ...['--', 'bash', '-c', script],
  ];

  beforeEach(async () => {
    workspace = await createWorkspace('', { providers: [] });
  });

  test('delivers 6 MB to a slow target', async () => {
    const { file, arrived } = upload(6_000_000, { targetBytesPerSecond: 1_000_000 });

    const result = await jumphost(workspace, exec(target.port, send(file, '$TUNNEL_PORT')));

    expect([await arrived, result.code, result.stderr]).toEqual(['complete', 0, '']);
    await workspace.nothingLeft();
  });

  test('delivers what went through the SOCKS proxy', async () => {
    const { file, arrived } = upload(1_500_000);
    const script = `exec 3<>/dev/tcp/127.0.0.1/\${ALL_PROXY##*:}
      printf 'CONNECT 127.0.0.1:${target.port} HTTP/1.1\\r\\n\\r\\n' >&3
      read -r <&3; read -r <&3; cat ${file} >&3`;
    proxy.throttle(FOUR_MBITS);

    const result = await jumphost(workspace, exec(target.port, script, '--socks'));

    expect([await arrived, result.code, result.stderr]).toEqual(['complete', 0, '']);
  });

  test("delivers for a client that never read the target's greeting, and so closed with a reset", async () => {
    const greeter = await startTcpTarget((socket) => (socket.write('hello'), answerTransfer(socket)));
    const { file, arrived } = upload(1_500_000, { targetBytesPerSecond: 1_000_000 });
    const script = `exec 3<>/dev/tcp/127.0.0.1/$TUNNEL_PORT; read -rn1 <&3; cat ${file} >&3; sleep 0.3`;

    const { code, stderr } = await jumphost(workspace, exec(greeter.port, script));

    expect([await arrived, code, stderr]).toEqual(['complete', 0, '']);
  });

  test.each([
    ['is cut', () => proxy.reset(), 'The connection to the bastion was lost'],
    ['stands still', () => proxy.freeze(), 'none of that moved for 3s'],
    ['is given up with Ctrl-C', (child) => process.kill(child.pid, 'SIGINT'), NOT_ARRIVED],
  ])('exits with 1 if the delivery %s', async (_, fault, cause) => {
    const { file } = upload(1_500_000);
    const script = `${send(file, '$TUNNEL_PORT')}; echo $$`;
    proxy.throttle({ up: 100_000 });
    const child = startJumphost(workspace, exec(target.port, script, '--connect-timeout=3s'));
    await child.until('the command ended', () => child.stdout && childrenOf(child.pid).length <= 1);

    fault(child);

    const { code, stderr } = await child.finished;
    expect(stderr).toContain(cause);
    expect(stderr).toContain(NOT_ARRIVED);
    expect(code).toBe(1);
  });

  test('exits with 1 if the target closes before it has read all', async () => {
    const impatient = await startTcpTarget((socket) => {
      answerTransfer(socket);
      socket.on('data', () => socket.bytesRead > HEADER_BYTES && socket.destroy());
    });
    const script = `${send(upload(1_500_000).file, '$TUNNEL_PORT')}; true`;
    proxy.throttle(FOUR_MBITS);

    const { code, stderr } = await jumphost(workspace, exec(impatient.port, script));

    expect(stderr).toContain('Data did not reach the target');
    expect(code).toBe(1);
  });

  test('exits with 0 and no word when a client closes an idle connection, or leaves it open', async () => {
    const echo = await startTcpTarget((socket) => socket.on('data', (chunk) => socket.write(chunk)));
    const ask = 'exec 3<>/dev/tcp/127.0.0.1/$TUNNEL_PORT; echo ping >&3; read -r <&3';

    const { code, stderr } = await jumphost(workspace, exec(echo.port, `(${ask}); ${ask}; echo bye >&3`));

    expect([code, stderr]).toEqual([0, '']);
  });
});

describe("a provisioner's 1.5 MB arrive over 4 Mbit/s", () => {
  const configuration = (file, { more = {}, when = 'create', rest = '' } = {}) => `
    ${providerBlock({ ...settings, ...more })}
    resource "jumphost_ssh" "target" {
      hostname = "127.0.0.1"
      port     = ${target.port}
    }
    resource "terraform_data" "upload" {
      triggers_replace = [jumphost_ssh.target.local_port, jumphost_ssh.target.id]
      provisioner "local-exec" {
        when        = ${when}
        interpreter = ["bash", "-c"]
        command     = "${send(file, '${self.triggers_replace[0]}')}"
      }
    }
    ${rest}`;
  const CLOSE = `resource "jumphost_close" "target" {
    tunnel_id  = jumphost_ssh.target.id
    depends_on = [terraform_data.upload]
  }`;

  test.each([
    ['at the end of the run', {}],
    ['at the end of linger', { more: { linger: '1s' } }],
    ['at jumphost_close', { rest: CLOSE }],
  ])('%s', async (_, options) => {
    const { file, arrived } = upload(1_500_000);
    const workspace = await createWorkspace(configuration(file, options), { providers: [] });
    proxy.throttle(FOUR_MBITS);

    const { text } = await workspace.apply();

    expect(await arrived).toBe('complete');
    expect(text).not.toContain('Warning');
    await workspace.nothingLeft();
  });

  test('when the tunnel is replaced', async () => {
    const { file, arrived } = upload(1_500_000);
    const workspace = await createWorkspace(configuration(file, { when: 'destroy' }), { providers: [] });
    await workspace.apply();
    proxy.throttle(FOUR_MBITS);

    const { text } = await workspace.apply('-replace=jumphost_ssh.target', '-replace=terraform_data.upload');

    expect(await arrived).toBe('complete');
    expect(text).not.toContain('Warning');
    await workspace.nothingLeft();
  });

  test('before Terraform exits, if the tunnel is ephemeral', async () => {
    const { file, arrived } = upload(1_500_000);
    const workspace = await createWorkspace(
      `${providerBlock(settings)}
      ephemeral "jumphost_ssh" "target" {
        hostname = "127.0.0.1"
        port     = ${target.port}
      }
      resource "terraform_data" "upload" {
        provisioner "local-exec" {
          interpreter = ["bash", "-c"]
          command     = "${send(file, '${ephemeral.jumphost_ssh.target.local_port}')}"
        }
      }`,
      { providers: [] },
    );
    proxy.throttle(FOUR_MBITS);

    await workspace.apply();
    proxy.reset();

    expect(await arrived).toBe('complete');
  });

  test("or the end of the run's output says that they did not", async () => {
    const options = { more: { connect_timeout: '3s' } };
    const workspace = await createWorkspace(configuration(upload(1_500_000).file, options), {
      providers: [],
    });
    proxy.throttle({ up: 100_000 });
    const apply = workspace.spawn(['apply', '-auto-approve'], {
      wrapper: ['/bin/sh', '-c', '"$@" 2>&1 | cat', 'sh'],
    });
    await apply.until('it had applied', () => apply.stdout.includes('Apply complete'));

    proxy.freeze();

    expect((await apply.finished).text).toContain('Data did not reach the target');
  });

  test('or jumphost_close says that they did not', async () => {
    const options = { more: { connect_timeout: '3s' }, rest: CLOSE };
    const workspace = await createWorkspace(configuration(upload(1_500_000).file, options), {
      providers: [],
    });
    proxy.throttle({ up: 100_000 });
    const apply = workspace.spawn(['apply', '-auto-approve']);
    await apply.until('the upload was written', () =>
      apply.stdout.includes('jumphost_close.target: Creating'),
    );

    proxy.freeze();

    expect((await apply.finished).text).toContain('Data did not reach the target');
  });
});

test('a reverse forward delivers to a slow local service at the end of the run', async () => {
  const port = await freePort();
  const reverse = `resource "jumphost_reverse" "service" {
    remote_port = ${port}
    port        = ${target.port}
  }`;
  const workspace = await createWorkspace(providerBlock(settings) + reverse, { providers: [] });
  const apply = await holdAtPrompt(workspace);
  proxy.throttle({ down: 500_000 });

  const [arrived] = await deposit(port, [{ seed: ++seed, up: 1_500_000 }]);
  await apply.decline();

  expect(await arrived).toBe('complete');
  await workspace.nothingLeft();
});

test('ten uploads over a slow link starve neither keepalives nor a small request', async () => {
  const echo = await startTcpTarget((socket) => socket.pipe(socket));
  const held = await holdTunnels(
    { ...settings, keepalive_interval: '1s' },
    { target: target.port, echo: echo.port },
  );
  proxy.throttle(FOUR_MBITS);
  let whole = 0;
  const works = Array.from({ length: 10 }, () => ({ seed: ++seed, up: 300_000 }));
  const arrivals = await deposit(held.ports.target, works);
  for (const arrived of arrivals) void arrived.then(() => whole++);

  expect([await exchange(held.ports.echo, 'ping'), whole]).toEqual(['ping', 0]);

  expect(await Promise.all(arrivals)).toEqual(Array(10).fill('complete'));
  expect((await held.apply.approve()).text).not.toContain('Warning');
});
