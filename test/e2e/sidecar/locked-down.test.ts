import {
  acceptsConnections,
  createWorkspace,
  freePort,
  providerBlock,
  startHttpTarget,
  startSshd,
  systemProgram,
  waitFor,
} from '../../support/index.ts';

const RANDOM_UID = 1_000_660_000;

let sshd, web, port;

beforeEach(async () => {
  [sshd, web, port] = await Promise.all([startSshd(), startHttpTarget('reached'), freePort()]);
});

function workspaceWith(settings) {
  return createWorkspace(`
    ${providerBlock({ ...sshd.settings, ...settings })}
    resource "jumphost_ssh" "web" {
      url        = "${web.url}"
      local_port = ${port}
    }
    data "http" "web" { url = jumphost_ssh.web.local_url }
    output "body" { value = data.http.web.response_body }
  `);
}

/** Runs `mounts` in a mount namespace of its own, and then Terraform as a user that no passwd entry names. */
function asOpenShiftAgent(mounts = 'true') {
  const unshare = systemProgram('unshare');
  const script = `${mounts} && exec ${unshare} --map-user=${RANDOM_UID} --map-group=0 "$@"`;
  return [unshare, '--map-root-user', '--mount', '/bin/sh', '-c', script, 'sh'];
}

test.each([
  ['unset', () => ({ env: { HOME: undefined }, wrapper: asOpenShiftAgent() })],
  ['read-only', () => ({ wrapper: asOpenShiftAgent('mount -t tmpfs -o ro none "$HOME"') })],
])('a random UID with no passwd entry works with HOME %s', async (_, options) => {
  const workspace = await workspaceWith({ host_key: undefined });
  const { env, wrapper } = options();

  const { text } = await workspace.succeed(['apply', '-auto-approve'], {
    env: { ...env, JUMPHOST_RUNTIME_DIR: undefined },
    wrapper,
  });

  expect(workspace.outputs().body).toBe('reached');
  expect(text).toMatch(/Warning:.*SHA256:/);
  await workspace.nothingLeft();
});

test('a random UID with no user name anywhere is told to set one', async () => {
  const workspace = await workspaceWith({ username: undefined });

  const { text } = await workspace.fail(['plan'], { wrapper: asOpenShiftAgent() });

  expect(text).toMatch(/Error:.*username/);
});

test('a full disk under HOME and the runtime folder costs the log and the recorded key, not the tunnel', async () => {
  const workspace = await workspaceWith({ host_key: undefined, host_key_policy: 'accept-new' });
  const fill = 'mount -t tmpfs -o size=4k,mode=700 none "$HOME" && head -c 4096 /dev/zero > "$HOME/ballast"';
  const isFull = '! echo x 2> /dev/null > "$HOME/probe"';

  const { text } = await workspace.succeed(['apply', '-auto-approve'], {
    env: { JUMPHOST_RUNTIME_DIR: `${workspace.home}/run` },
    wrapper: asOpenShiftAgent(`${fill} && ${isFull}`),
  });

  expect(workspace.outputs().body).toBe('reached');
  expect(text).toMatch(/Warning:.*(ENOSPC|no space)/i);
  await workspace.nothingLeft();
});

test('where PID 1 reaps nothing, the sidecar ends with a zombie Terraform and the next run works', async () => {
  const workspace = await workspaceWith({});
  // `sleep` inherits Terraform as its child, and never waits for it.
  const script = 'exec 4<&0; "$@" & (read -r line <&4; "$@"; echo "second run: $?") & exec sleep 600';
  const pidNamespace = [
    systemProgram('unshare'),
    '--map-current-user',
    '--keep-caps',
    '--pid',
    '--kill-child',
    '--mount-proc',
  ];
  const container = workspace.spawn(['apply', '-auto-approve'], {
    wrapper: [...pidNamespace, '/bin/sh', '-c', script, 'sh'],
  });

  await container.until('the first run ended', () => container.stdout.includes('Apply complete'));
  await waitFor('the sidecar to end', () => workspace.sidecarPids().length === 0);
  expect(await acceptsConnections(port)).toBe(false);
  container.process.stdin.write('go\n');

  await container.until('the second run ended', () => container.stdout.includes('second run:'));
  expect(container.stdout).toContain('second run: 0');
  expect(sshd.logins()).toBe(2);
});
