import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { signalAll } from '../../support/processes.ts';
import {
  createWorkspace,
  exchange,
  holdAtPrompt,
  procFile,
  providerBlock,
  startEchoTarget,
  startGate,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let sshd, echo, gate;

beforeEach(async () => {
  [sshd, echo, gate] = await Promise.all([startSshd(), startEchoTarget(), startGate()]);
});

/** Holds an apply at the gate, which its tunnel waits for, until the spare listens. */
async function heldWithSpare(count: number, prepare?) {
  const workspace = await createWorkspace(`
    ${providerBlock(sshd.settings)}
    ${gate.block({})}
    data "jumphost_ssh" "echo" {
      count = data.http.gate.status_code == 200 ? ${count} : 0
      port  = ${echo.port}
    }
    output "ports" { value = join(",", data.jumphost_ssh.echo[*].local_port) }
  `);
  prepare?.(workspace);
  const terraform = workspace.spawn(['apply']);
  await gate.reached(terraform);
  await waitFor('the spare to listen', () => workspace.runtimeFiles('.spare').length === 1);
  const [spare] = workspace.processes().filter((pid) => procFile(pid, 'cmdline').includes('--sidecar'));
  const prompted = async () => {
    gate.open();
    await terraform.until('the approval prompt', () => terraform.stdout.includes('Enter a value:'));
    return Number(/ports = "(\d*)"/.exec(terraform.stdout)[1]);
  };
  const approve = async () => {
    terraform.process.stdin.end('yes\n');
    await terraform.succeeded();
  };
  return { workspace, spare, prompted, approve };
}

test('the process that was started ahead becomes the sidecar', async () => {
  const { workspace, spare, prompted, approve } = await heldWithSpare(1);
  expect(workspace.sidecarPids()).toEqual([]);
  expect(sshd.logins()).toBe(0);

  const port = await prompted();

  expect(workspace.sidecarPids()).toEqual([spare]);
  expect(String(await exchange(port, 'hello'))).toBe('hello');
  await approve();
  await workspace.nothingLeft();
  expect(workspace.runtimeFiles('')).toEqual(workspace.runtimeFiles('.log'));
});

test('a run that opens no tunnel leaves no process and no file, not even of a spare that was killed', async () => {
  const { workspace, prompted, approve } = await heldWithSpare(0, ({ runtime }) => {
    const left = join(runtime, '000000000000.spare');
    mkdirSync(runtime, { mode: 0o700 });
    writeFileSync(left, '');
    utimesSync(left, 0, 0);
  });

  await prompted();
  await approve();

  await workspace.nothingLeft();
  expect(workspace.runtimeFiles('')).toEqual([]);
  expect(sshd.log()).not.toMatch(/^Connection from/m);
});

test.each(['SIGKILL', 'SIGSTOP'] as const)('the tunnel opens after the spare got %s', async (signal) => {
  const { workspace, spare, prompted, approve } = await heldWithSpare(1);
  signalAll([spare], signal);

  const port = await prompted();

  expect(workspace.sidecarPids()).not.toContain(spare);
  expect(String(await exchange(port, 'hello'))).toBe('hello');
  await approve();
});

test("a run gets a spare while the last run's sidecar has yet to exit", async () => {
  const tunnel = `${providerBlock(sshd.settings)}
    resource "jumphost_ssh" "echo" { port = ${echo.port} }
  `;
  const workspace = await createWorkspace(tunnel);
  const last = await holdAtPrompt(workspace);
  signalAll(workspace.sidecarPids(), 'SIGSTOP');
  await last.decline();
  await workspace.write(`${gate.block({})}
    data "jumphost_ssh" "echo" { port = data.http.gate.status_code }
  `);

  await gate.reached(workspace.spawn(['plan']));

  await waitFor('the spare to listen', () => workspace.runtimeFiles('.spare').length > 0);
  expect(workspace.runtimeFiles('.spare')).toHaveLength(1);
});
