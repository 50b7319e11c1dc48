import { readFileSync } from 'node:fs';
import {
  acceptsConnections,
  createWorkspace,
  exchange,
  freePort,
  holdAtPrompt,
  isRunning,
  procFile,
  providerBlock,
  startEchoTarget,
  startGate,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let sshd, echo, gate, port, tunnel;

beforeEach(async () => {
  [sshd, echo, gate, port] = await Promise.all([startSshd(), startEchoTarget(), startGate(), freePort()]);
  tunnel = `
    ${providerBlock(sshd.settings)}
    resource "jumphost_ssh" "echo" {
      port       = ${echo.port}
      local_port = ${port}
    }
    output "port" { value = jumphost_ssh.echo.local_port }
  `;
});

async function expectNothingLeft(workspace) {
  await workspace.nothingLeft();
  expect(await acceptsConnections(port)).toBe(false);
  await waitFor('the SSH session to end', () => sshd.sessions() === 0);
  expect(sshd.logins()).toBe(1);
}

test('a run that fails leaves nothing but the log', async () => {
  const workspace = await createWorkspace(`${tunnel}
    resource "null_resource" "broken" {
      provisioner "local-exec" { command = "exit \${jumphost_ssh.echo.local_port > 0 ? 1 : 0}" }
    }
  `);

  await workspace.fail(['apply', '-auto-approve']);

  await expectNothingLeft(workspace);
  const files = workspace.runtimeFiles('');
  expect(files).toEqual(workspace.runtimeFiles('.log'));
  expect(readFileSync(files[0], 'utf8')).toMatch(/Opened 127\.0\.0\.1:\d+ for localhost.*Exiting/s);
});

test('Ctrl-C does not reach the sidecar, which serves until Terraform has ended', async () => {
  const workspace = await createWorkspace(tunnel + gate.block({ id: 'jumphost_ssh.echo.id' }));

  const terraform = workspace.spawn(['apply', '-auto-approve'], { detached: true });
  await gate.reached(terraform);
  const [sidecar] = workspace.sidecarPids();

  process.kill(terraform.pid, 'SIGSTOP');
  process.kill(-terraform.pid, 'SIGINT');
  expect(await exchange(port, 'work in flight')).toBe('work in flight');
  expect(isRunning(sidecar)).toBe(true);
  process.kill(terraform.pid, 'SIGCONT');

  expect((await terraform.finished).text).toContain('Interrupt received');
  await expectNothingLeft(workspace);
});

test('kill -9 of Terraform leaves nothing, not even a plugin at work', async () => {
  const closedPort = await freePort();
  const workspace = await createWorkspace(`${tunnel}
    data "jumphost_ssh" "waiting" {
      port       = ${closedPort}
      depends_on = [jumphost_ssh.echo]
    }
  `);
  const terraform = workspace.spawn(['apply', '-auto-approve']);
  await terraform.until('it waits for a target', () => sshd.log().includes(`port ${closedPort}: failed`));

  terraform.process.kill('SIGKILL');

  await expectNothingLeft(workspace);
});

test('under a wrapper script, the pipe closes and the sidecar ends with Terraform and not the script', async () => {
  const workspace = await createWorkspace(tunnel);
  const script = '"$@" 3>&1 2>&1 | cat; echo "the pipe has closed"; read -r line';
  const wrapper = workspace.spawn(['apply', '-auto-approve'], { wrapper: ['/bin/sh', '-c', script, 'sh'] });

  await wrapper.until('the pipe closed', () => wrapper.stdout.includes('the pipe has closed'));
  await waitFor('the sidecar to end', () => workspace.sidecarPids().length === 0);

  expect(wrapper.stdout).toContain('Apply complete');
  expect(wrapper.running).toBe(true);
  expect(await acceptsConnections(port)).toBe(false);
});

test('a lingering sidecar holds no pipe of the run', async () => {
  const workspace = await createWorkspace(
    tunnel.replace(providerBlock(sshd.settings), providerBlock({ ...sshd.settings, linger: '10m' })),
  );

  const script = '"$@" 3>&1 200>&1 2>&1 | cat';
  const { stdout } = await workspace.succeed(['apply', '-auto-approve'], {
    wrapper: ['bash', '--norc', '-c', script, 'bash'],
  });

  expect(stdout).toContain('Apply complete');
  const [sidecar] = workspace.sidecarPids();
  expect(isRunning(sidecar)).toBe(true);
  expect(procFile(sidecar, 'environ')).toBe('');
});

test('the tunnel stays at the approval prompt with no plugin', async () => {
  const workspace = await createWorkspace(tunnel);
  const apply = await holdAtPrompt(workspace);
  const [sidecar] = workspace.sidecarPids();

  await waitFor('the plugins to end', () => workspace.processes().length === 3);

  expect(workspace.processes().toSorted()).toEqual(
    [apply.terraform.pid, sidecar, ...workspace.keeperPids()].toSorted(),
  );
  expect(await exchange(port, 'still here')).toBe('still here');
  await apply.decline();
  await expectNothingLeft(workspace);
});

test('a failure after opening is a warning at the next call, and is in the log', async () => {
  const workspace = await createWorkspace(`${tunnel}
    ${gate.block({ id: 'jumphost_ssh.echo.id' })}
    resource "jumphost_close" "echo" {
      tunnel_id  = jumphost_ssh.echo.id
      depends_on = [data.http.gate]
    }
  `);
  const terraform = workspace.spawn(['apply', '-auto-approve']);
  await gate.reached(terraform);

  await echo.stop();
  await expect(exchange(port, '')).rejects.toThrow(/ECONNRESET|EPIPE|ENOTCONN/);
  gate.open();

  const { text } = await terraform.succeeded();
  expect(text).toMatch(
    new RegExp(`Warning: The bastion cannot reach the target with jumphost_close.*localhost:${echo.port}`),
  );
  await workspace.nothingLeft();
  expect(readFileSync(workspace.runtimeFiles('.log')[0], 'utf8')).toContain(
    'The bastion cannot reach the target',
  );
});
