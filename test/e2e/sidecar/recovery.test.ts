import { once } from 'node:events';
import {
  chmodSync,
  chownSync,
  readdirSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { connect } from 'node:net';
import { basename, join } from 'node:path';
import { readProc } from '../../../src/system/proc.ts';
import { PROTOCOL_VERSION } from '../../../src/control/messages.ts';
import { LIMITS } from '../../../src/model/limits.ts';
import { bundleWith } from '../../support/altered-bundle.ts';
import {
  Child,
  createWorkspace,
  exchange,
  EXECUTABLE,
  freePort,
  holdAtPrompt,
  IS_ROOT,
  isRunning,
  killAll,
  onCleanUp,
  processesUsing,
  providerBlock,
  scratchFolder,
  startEchoTarget,
  startGate,
  startSshd,
  waitFor,
} from '../../support/index.ts';
import { launchPlugin, packed, unpacked } from '../../support/plugin-client.ts';

let sshd, echo;

beforeEach(async () => {
  [sshd, echo] = await Promise.all([startSshd(), startEchoTarget()]);
});

const main = (name = 'echo') => `
  ${providerBlock(sshd.settings)}
  resource "jumphost_ssh" "echo" {
    port = ${echo.port}
    name = "${name}"
  }
  output "port" { value = jumphost_ssh.echo.local_port }
`;

test("a sidecar that is killed with its keeper is replaced at the provider's next call, on the same port", async () => {
  const gate = await startGate();
  const sharing = `data "jumphost_ssh" "echo" {\nport = ${echo.port}\nname = "echo"\n}\n`;
  const workspace = await createWorkspace(main() + sharing + gate.block({ id: 'jumphost_ssh.echo.id' }));
  const apply = await holdAtPrompt(workspace);

  await workspace.killWithKeepers();
  const applied = apply.approve();
  await gate.reached(apply.terraform);

  expect(await exchange(apply.port(), 'ping')).toBe('ping');
  gate.open();
  expect((await applied).text).toContain('The same ports are open again');
  expect(sshd.logins()).toBe(2);
  await workspace.nothingLeft();
});

test('stale and garbled PID files and a stale socket are cleared, and no stranger is signalled', async () => {
  const workspace = await createWorkspace(main());
  const killed = await holdAtPrompt(workspace);
  await workspace.killWithKeepers();
  await killed.decline();
  const [pidFile] = workspace.runtimeFiles('.pid');
  const [family] = basename(pidFile).split('-');
  const traps = 'trap "echo signalled" HUP INT TERM USR1 USR2; echo ready; read -r line';
  const stranger = new Child(['/bin/sh', '-c', traps]);
  await stranger.until('it was ready', () => stranger.stdout);
  writeFileSync(pidFile, readFileSync(pidFile, 'utf8').replace(/^\d+/, String(stranger.pid)));
  ['', '\0\xff garbage', '-1\n\n', '0\n\n', '99999999999999999999\n1\n'].forEach((text, index) =>
    writeFileSync(join(workspace.runtime, `${family}-00000000000${index}.pid`), text),
  );
  writeFileSync(join(workspace.runtime, `${family}.${killed.terraform.pid}-00000000.lock`), '');
  expect(workspace.runtimeFiles('.sock')).toHaveLength(1);

  await workspace.apply();

  await workspace.nothingLeft();
  expect(workspace.runtimeFiles('.lock')).toEqual([]);
  expect([stranger.running, stranger.stdout]).toEqual([true, 'ready\n']);
});

test.each([
  ['a changed byte', (text) => text.replace('"runs"', '"rums"')],
  ['no shape that is known', () => '0123456789abcdef\n["head",{}]\n'],
])("a dead sidecar's ledger with %s is cleared away", async (_, damage) => {
  const workspace = await createWorkspace(main());
  const killed = await holdAtPrompt(workspace);
  await workspace.killWithKeepers();
  await killed.decline();
  const [ledger] = workspace.runtimeFiles('.ports');
  writeFileSync(ledger, damage(readFileSync(ledger, 'utf8')));

  expect((await workspace.apply()).text).not.toContain('Warning');

  await workspace.nothingLeft();
  expect(workspace.runtimeFiles('.ports')).toEqual([]);
});

test('a sidecar of another runtime folder that has the port is named as one', async () => {
  const fixed = `${providerBlock({ ...sshd.settings, connect_timeout: '3s' })}
    data "jumphost_ssh" "echo" {
      port       = ${echo.port}
      local_port = ${await freePort()}
    }
    output "port" { value = data.jumphost_ssh.echo.local_port }`;
  await holdAtPrompt(await createWorkspace(fixed));

  const { text } = await (await createWorkspace(fixed)).fail(['plan']);

  expect(text).toMatch(/is held by a jumphost sidecar of another runtime folder or release \(PID \d+\)/);
});

test('a running sidecar whose PID file was garbled is still the one that is used', async () => {
  const workspace = await createWorkspace(main());
  const apply = await holdAtPrompt(workspace);

  writeFileSync(workspace.runtimeFiles('.pid')[0], 'garbage');
  await apply.approve();

  expect(sshd.logins()).toBe(1);
  await workspace.nothingLeft();
});

test('garbage and oversized messages on the control socket cost only their connection', async () => {
  const workspace = await createWorkspace(main());
  const apply = await holdAtPrompt(workspace);
  const [path] = workspace.runtimeFiles('.sock');
  const request = (operation, body) =>
    `${JSON.stringify({ protocol: PROTOCOL_VERSION, operation, request: body })}\n`;
  const send = async (message) => {
    let reply = '';
    const socket = connect(path)
      .on('error', () => {})
      .on('data', (chunk) => (reply += chunk));
    socket.write(message);
    await new Promise((resolve) => socket.on('close', resolve));
    return reply;
  };
  const silent = connect(path).on('error', () => {});
  await once(silent, 'connect');

  const unanswered = [
    '\0\xff\n',
    'null\n',
    '[]\n',
    request('constructor', {}),
    '{"protocol":99,"operation":"stop","request":{}}\n',
  ];
  for (const message of [...unanswered, Buffer.alloc(LIMITS.controlMessageBytes + 1, 'x')]) {
    expect(await send(message)).toBe('');
  }
  for (const message of [
    request('open', {}),
    request('open', { lease: { owner: {} } }),
    request('share', null),
  ]) {
    expect(JSON.parse(await send(message)).problem.code).toBe('internal');
  }

  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(await exchange(apply.port(), 'unharmed')).toBe('unharmed');
  await apply.approve();
  expect(sshd.logins()).toBe(1);
  await workspace.nothingLeft();
});

test('two versions side by side each keep a sidecar of their own', async () => {
  const first = await createWorkspace(main('first'));
  const other = bundleWith({ version: '"99.0.0"' });
  const env = { ...other.env, JUMPHOST_RUNTIME_DIR: first.runtime, HOME: first.home };
  const second = await createWorkspace(main('second'), { ...other, env });

  const applies = [await holdAtPrompt(first), await holdAtPrompt(second)];

  expect(first.sidecarPids()).toHaveLength(2);
  for (const apply of applies) expect(await exchange(apply.port(), 'mine')).toBe('mine');
  for (const apply of applies) await apply.approve();
  await first.nothingLeft();
});

describe('races', () => {
  let env;
  const typeName = 'jumphost_ssh';
  const sidecars = () => processesUsing(env.JUMPHOST_RUNTIME_DIR.replace(/\/run$/, '')).filter(isSidecar);
  const isSidecar = (pid) => readProc(pid, 'cmdline').includes('--sidecar');
  const configuredPlugin = async () => {
    const plugin = await launchPlugin({ tls: false, env });
    await plugin.call('ConfigureProvider', { terraformVersion: '1.15.5', config: packed(sshd.settings) });
    return plugin;
  };

  beforeEach(() => {
    const folder = scratchFolder();
    env = { HOME: folder, JUMPHOST_RUNTIME_DIR: join(folder, 'run') };
    onCleanUp(() => killAll(processesUsing(folder)));
  });

  test('30 plugins that start at once make one sidecar and one login', async () => {
    const plugins = await Promise.all(Array.from({ length: 30 }, configuredPlugin));

    const replies = await Promise.all(
      plugins.map(({ call }, index) =>
        call('ReadDataSource', { typeName, config: packed({ port: echo.port, name: `n${index}` }) }),
      ),
    );

    expect(replies.flatMap(({ diagnostics }) => diagnostics)).toEqual([]);
    expect(new Set(replies.map(({ state }) => unpacked(state).local_port)).size).toBe(30);
    expect(sidecars()).toHaveLength(1);
    expect(sshd.logins()).toBe(1);
  });

  test('an open that races the exit after the last close always gets a tunnel', async () => {
    const [opener, closer] = await Promise.all([configuredPlugin(), configuredPlugin()]);
    const create = async ({ call }, type, values) => {
      const change = { typeName: type, config: packed(values), priorState: packed(null) };
      const plan = await call('PlanResourceChange', { ...change, proposedNewState: change.config });
      const applied = await call('ApplyResourceChange', { ...change, ...plan });
      expect([...plan.diagnostics, ...applied.diagnostics]).toEqual([]);
      return unpacked(applied.newState);
    };
    let tunnel = await create(opener, typeName, { port: echo.port });

    for (let round = 0; round < 12; round++) {
      const closing = create(closer, 'jumphost_close', { tunnel_id: tunnel.id });
      // Each round moves the open a little later, from before the exit to after it.
      for (let step = 0; step < round % 4; step++) await opener.call('GetMetadata');
      [tunnel] = await Promise.all([
        create(opener, typeName, { port: echo.port, name: `round-${round}` }),
        closing,
      ]);
      expect(await exchange(tunnel.local_port, 'open')).toBe('open');
    }

    await waitFor('one sidecar to remain', () => sidecars().length === 1);
  });

  test('a sidecar that no plugin comes to exits', async () => {
    mkdirSync(env.JUMPHOST_RUNTIME_DIR);
    const name = '000000000000-000000000000';
    const script = '"$@" 3>&1';
    const sidecar = new Child([
      '/bin/sh',
      '-c',
      script,
      'sh',
      EXECUTABLE,
      '--sidecar',
      env.JUMPHOST_RUNTIME_DIR,
      name,
    ]);

    expect((await sidecar.succeeded()).stdout).toBe('ready');
    expect(existsSync(join(env.JUMPHOST_RUNTIME_DIR, `${name}.pid`))).toBe(false);
  });
});

describe('the runtime folder', () => {
  test.each([
    ['may be written by other users', (folder) => chmodSync(folder, 0o777)],
    [
      'is a symbolic link',
      (folder) => {
        renameSync(folder, `${folder}-real`);
        symlinkSync(`${folder}-real`, folder);
      },
    ],
  ])('is refused if it %s', async (flaw, spoil) => {
    const workspace = await createWorkspace(main());
    mkdirSync(workspace.runtime);
    spoil(workspace.runtime);

    const { text } = await workspace.fail(['plan']);

    expect(text).toMatch(new RegExp(`Cannot use the runtime folder.*${flaw}.*JUMPHOST_RUNTIME_DIR`));
    expect(sshd.logins()).toBe(0);
  });

  test('is refused if another user owns it', async () => {
    const workspace = await createWorkspace(main());
    if (IS_ROOT) {
      mkdirSync(workspace.runtime, { mode: 0o700 });
      chownSync(workspace.runtime, 12345, 12345);
    }

    const { text } = await workspace.fail(['plan'], { env: IS_ROOT ? {} : { JUMPHOST_RUNTIME_DIR: '/usr' } });

    expect(text).toContain('belongs to another user');
  });

  test('may be too deep for a socket', async () => {
    const workspace = await createWorkspace(main());
    const deep = join(workspace.folder, 'deep'.repeat(40));
    const apply = await holdAtPrompt(workspace, [], { env: { JUMPHOST_RUNTIME_DIR: deep } });

    expect(await exchange(apply.port(), 'deep')).toBe('deep');
    expect(statSync(deep).mode & 0o777).toBe(0o700);
    await apply.approve();
    await workspace.nothingLeft();
  });

  test.each([
    ['XDG_RUNTIME_DIR', (workspace) => [workspace.home, join(workspace.home, 'jumphost')]],
    [
      'the temp folder',
      (workspace) => ['/no/such/folder', join(workspace.temp, `jumphost-${process.getuid()}`)],
    ],
  ])('defaults to %s', async (_, choose) => {
    const workspace = await createWorkspace(main());
    const [session, expected] = choose(workspace);

    await holdAtPrompt(workspace, [], { env: { JUMPHOST_RUNTIME_DIR: undefined, XDG_RUNTIME_DIR: session } });

    const pidFile = readdirSync(expected).find((name) => name.endsWith('.pid'));
    expect(isRunning(Number(readFileSync(join(expected, pidFile), 'utf8').split('\n')[0]))).toBe(true);
  });
});
