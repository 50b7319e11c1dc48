import { sidecarLog } from '../../support/held-tunnels.ts';
import { routeTo, startOpen } from '../../support/command-line.ts';
import {
  asAnotherUser,
  Child,
  startTcpTarget,
  waitFor,
  createWorkspace,
  exchange,
  holdAtPrompt,
  providerBlock,
  startGate,
  startHttpTarget,
  startSshd,
  WITH_PIPES,
} from '../../support/index.ts';

const RESET = /ECONNRESET|EPIPE|ENOTCONN/;
const request = (port, path, host?) => exchange(port, `GET ${path} HTTP/1.0\r\n\r\n`, host);
let sshd, web;

beforeEach(async () => {
  [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
});

const main = (more) => `
  ${providerBlock({ ...sshd.settings, ...more })}
  data "jumphost_ssh" "web" { url = "${web.url}" }
  data "jumphost_socks" "all" {}
  data "http" "provider" { url = "\${data.jumphost_ssh.web.local_url}/provider" }
  resource "null_resource" "script" {
    provisioner "local-exec" {
      command = "curl -sSf --noproxy '' -x \${data.jumphost_socks.all.socks5_url} ${web.url}/script"
    }
  }
  output "port" { value = data.jumphost_ssh.web.local_port }
  output "socks" { value = data.jumphost_socks.all.local_port }
`;

test('run admits providers and provisioners, and resets anyone else with a log line and a warning', async () => {
  const workspace = await createWorkspace(main({}), { env: { JUMPHOST_ACCESS: 'run' } });
  const apply = await holdAtPrompt(workspace);

  await expect(request(apply.port(), '/stranger')).rejects.toThrow(RESET);
  await expect(exchange(apply.port('socks'), '\x05\x01\x00')).rejects.toThrow(RESET);

  expect((await apply.approve()).text).toMatch(
    /Warning: A connection to the tunnel was refused.*access = "run"/,
  );
  expect(sidecarLog(workspace)).toContain(`UID ${process.getuid()} connected to 127.0.0.1:${apply.port()}`);
  expect(web.requests).toEqual(['/provider', '/script']);
  expect(workspace.state()).not.toContain('access');
});

test('run in the provider block holds in the apply of a saved plan, which may never see that block', async () => {
  const gate = await startGate();
  const held = gate.block({ port: 'data.jumphost_ssh.web.local_port', after: 'null_resource.script.id' });
  const workspace = await createWorkspace(main({ access: 'run' }) + held, { core: 'terraform-1.5.7' });
  await workspace.plan('-out=saved');
  await workspace.forget();
  const terraform = workspace.spawn(['apply', 'saved']);
  const { port } = await gate.reached(terraform);

  await expect(request(Number(port), '/stranger')).rejects.toThrow(RESET);

  gate.open();
  await terraform.succeeded();
  expect(web.requests).toEqual(['/provider', '/script']);
});

describe('by default', () => {
  const curl = (...args) =>
    new Child(asAnotherUser(['curl', '-sS', '-m', '60', ...args]), {
      cwd: '/',
      env: { PATH: '/usr/bin:/bin' },
    }).finished;

  test("this user's other programs are admitted, whichever kind of socket they use", async () => {
    const apply = await holdAtPrompt(await createWorkspace(main({})));

    for (const host of ['127.0.0.1', '::ffff:127.0.0.1'])
      await request(apply.port(), '/mine', host).catch(() => '');

    expect((await apply.approve()).text).not.toContain('Warning');
    expect(web.requests).toEqual(['/provider', '/mine', '/mine', '/script']);
  });

  test('another user is reset, and the output says at once how to let them in', async () => {
    const workspace = await createWorkspace(main({}));
    const apply = await holdAtPrompt(workspace, [], { wrapper: WITH_PIPES });

    const forward = await curl(`http://127.0.0.1:${apply.port()}/stranger`);
    const socks = await curl('-x', `socks5h://127.0.0.1:${apply.port('socks')}`, `${web.url}/stranger`);

    expect([forward.stdout, socks.stdout]).toEqual(['', '']);
    await apply.terraform.until('it warned', () =>
      /UID \d+ connected to.*JUMPHOST_ACCESS=machine/s.test(apply.terraform.stdout),
    );
    expect(web.requests).toEqual(['/provider']);
  });

  test('which that line does', async () => {
    const apply = await holdAtPrompt(
      await createWorkspace(main({}), { env: { JUMPHOST_ACCESS: 'machine' } }),
    );

    expect((await curl(`http://127.0.0.1:${apply.port()}/colleague`)).stdout).toBe('hello');
  });

  test('`jumphost open` admits a terminal and a run beside it, but no other user', async () => {
    const workspace = await createWorkspace('');
    const { child, port } = await startOpen(workspace, [...routeTo(sshd), `127.0.0.1:${web.port}`]);
    await workspace.write(`data "http" "web" { url = "http://127.0.0.1:${port}/run" }`);

    await request(port, '/terminal');
    await workspace.plan();
    await curl(`http://127.0.0.1:${port}/stranger`);

    await child.until('it warned', () => child.stderr.includes('JUMPHOST_ACCESS=machine'));
    expect(web.requests).toEqual(['/terminal', '/run']);
  });

  test('a refusal shows at once under a wrapper in Node, which gives Terraform a socket for its output', async () => {
    const workspace = await createWorkspace(main({}));
    const inNode = `const [, program, ...args] = process.argv;
      const child = require('node:child_process').spawn(program, args, { stdio: ['inherit', 'inherit', 'pipe'] });
      child.on('exit', (code) => (process.exitCode = code)).stderr.pipe(process.stderr);`;
    const wrapper = [...WITH_PIPES, process.execPath, '--input-type=commonjs', '--eval', inNode];
    const apply = await holdAtPrompt(workspace, [], { wrapper });

    await curl(`http://127.0.0.1:${apply.port()}/stranger`);

    await apply.terraform.until('it warned', () =>
      apply.terraform.stdout.includes('JUMPHOST_ACCESS=machine'),
    );
    expect(web.requests).toEqual(['/provider']);
  });

  test('what a provisioner writes just before it closes arrives, or the run says why not', async () => {
    let arrived = '';
    const sink = await startTcpTarget((socket) =>
      socket.on('data', (data) => (arrived += data)).on('end', () => socket.end()),
    );
    const workspace = await createWorkspace(`
      ${providerBlock(sshd.settings)}
      data "jumphost_ssh" "sink" { port = ${sink.port} }
      resource "terraform_data" "script" {
        provisioner "local-exec" {
          interpreter = ["bash", "-c"]
          command     = "for n in 1 2 3 4 5; do printf x > /dev/tcp/127.0.0.1/\${data.jumphost_ssh.sink.local_port}; done"
        }
      }`);

    const { text } = await workspace.succeed(['apply', '-auto-approve'], { wrapper: WITH_PIPES });
    await workspace.nothingLeft();

    if (arrived !== 'xxxxx') expect(text).toMatch(/nothing of that was sent on.*JUMPHOST_ACCESS=machine/);
    await workspace.destroy();
    arrived = '';
    await workspace.succeed(['apply', '-auto-approve'], { env: { JUMPHOST_ACCESS: 'machine' } });
    await waitFor('all five to arrive', () => arrived === 'xxxxx');
  });
});
