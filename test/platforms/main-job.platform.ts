import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from '../../src/model/version.ts';
import {
  acceptsConnections,
  exchange,
  freePort,
  holdAtPrompt,
  providerBlock,
  scratchFolder,
  startEchoTarget,
  startHttpTarget,
  startSshd,
  waitFor,
} from '../support/index.ts';
import { fetchAtApply, MACHINES, writeScript } from './machines/index.ts';

const THREE_FORMS = ['jumphost_ssh.web', 'data.jumphost_ssh.web', 'ephemeral.jumphost_ssh.web'];

describe.each(MACHINES)('$title', ({ machine: name, start }) => {
  let machine, sshd, settings;

  beforeAll(async () => {
    machine = await start();
    sshd = await startSshd();
    // As a Windows editor saves it, in a folder with a space and an accent.
    const folder = join(scratchFolder(), 'Clés SSH');
    mkdirSync(folder);
    writeFileSync(join(folder, 'key'), sshd.key.privateKey.replaceAll('\n', '\r\n'), { mode: 0o600 });
    settings = {
      ...sshd.settings,
      private_key_file: machine.path(join(folder, 'key')),
      connect_timeout: '5m',
    };
  });

  async function workspaceWith(blocks, more = {}) {
    const workspace = await machine.workspace();
    await workspace.write(providerBlock({ ...settings, ...more }) + blocks);
    return workspace;
  }
  const bastion = (hostKey = settings.host_key) => [
    `${settings.username}@127.0.0.1:${settings.port}`,
    ...['--private-key-file', settings.private_key_file, '--host-key', hostKey, '--connect-timeout', '5m'],
  ];
  const threeForms = (url) => `
    resource "jumphost_ssh" "web" { url = "${url}" }
    data "jumphost_ssh" "web" { url = "${url}" }
    ephemeral "jumphost_ssh" "web" { url = "${url}" }
    ${fetchAtApply(THREE_FORMS)}`;

  test('an apply goes through all three forms on one login, and leaves nothing', async () => {
    const web = await startHttpTarget();
    const workspace = await workspaceWith(threeForms(web.url));
    const logins = sshd.logins();
    await workspace.apply();

    expect(web.requests).toEqual(THREE_FORMS.map((tunnel) => `/${tunnel}`));
    expect(sshd.logins() - logins).toBe(1);
    await workspace.nothingLeft();
    await workspace.destroy();
    await workspace.nothingLeft();
  });

  test('a saved plan applies after its sidecar is gone', async () => {
    const web = await startHttpTarget();
    const workspace = await workspaceWith(threeForms(web.url));
    await workspace.plan('-out=saved plan');
    await workspace.nothingLeft();
    expect(web.requests).toEqual([]);

    expect((await workspace.apply('saved plan')).text).not.toContain('Warning');
    expect(web.requests).toEqual(THREE_FORMS.map((tunnel) => `/${tunnel}`));
  });

  if (name === 'wine') {
    test('where PowerShell gives no answer, a warning says that a saved plan may be missed', async () => {
      const workspace = await workspaceWith('data "jumphost_socks" "all" { enabled = false }');
      // Wine's own powershell.exe prints nothing.
      const WINEDLLOVERRIDES = workspace.env.WINEDLLOVERRIDES.replace('powershell.exe=n', 'powershell.exe=b');
      const { text } = await workspace.succeed(['plan'], { env: { WINEDLLOVERRIDES } });
      expect(text).toMatch(
        /Warning: Cannot tell what Terraform was asked to do.*PowerShell gave no command line/,
      );
    });
  }

  test('status and logs show a run, and its ports close when Terraform is killed', async () => {
    const [echo, port, socks] = [await startEchoTarget(), await freePort(), await freePort()];
    const workspace = await workspaceWith(`
      resource "jumphost_ssh" "echo" {
        port       = ${echo.port}
        local_port = ${port}
      }
      data "jumphost_socks" "all" { local_port = ${socks} }`);
    const { terraform } = await holdAtPrompt(workspace);
    const large = 'x'.repeat(3_000_000);
    expect(await exchange(port, large)).toBe(large);
    expect(await exchange(socks, `CONNECT 127.0.0.1:${echo.port} HTTP/1.1\r\n\r\nping`)).toMatch(
      / 200 .*ping$/s,
    );

    const status = JSON.parse((await machine.jumphost(workspace, 'status', '--json').succeeded()).stdout);
    expect(status).toMatchObject([{ state: 'connected', version: VERSION }]);
    expect((await machine.jumphost(workspace, 'logs').succeeded()).stdout).toContain(`127.0.0.1:${port}`);

    terraform.process.kill('SIGKILL');
    await waitFor('the port to close', async () => !(await acceptsConnections(port)));
    await workspace.nothingLeft();
  });

  test('close ends a sidecar that lingers', async () => {
    const echo = await startEchoTarget();
    const workspace = await workspaceWith(`data "jumphost_ssh" "echo" { port = ${echo.port} }`, {
      linger: '1h',
    });
    await workspace.plan();
    expect(workspace.sidecarPids()).toHaveLength(1);
    await machine.jumphost(workspace, 'close', '--all', '--force').succeeded();
    await workspace.nothingLeft();
  });

  test('check reaches a target, and refuses another host key', async () => {
    const [workspace, echo] = [await machine.workspace(), await startEchoTarget()];
    const check = async (hostKey, code) => {
      const command = machine.jumphost(
        workspace,
        'check',
        ...bastion(hostKey),
        `127.0.0.1:${echo.port}`,
        '--json',
      );
      return JSON.parse((await command.succeeded([code])).stdout);
    };
    expect(await check(sshd.hostKey.publicKey, 0)).toMatchObject({ ok: true });
    expect(await check(sshd.key.publicKey, 1)).toMatchObject({ ok: false, error: { stage: 'host key' } });
  });

  test('exec runs a script, a batch file on Windows, with the tunnel, and passes on its exit code', async () => {
    const [workspace, web] = [await machine.workspace(), await startHttpTarget('hello')];
    delete workspace.env.JUMPHOST_ACCESS;
    const code = `fetch(process.argv[2]).then(async (answer) => {
      console.log(await answer.text(), process.env.TUNNEL_HOST);
      process.exitCode = 7;
    })`;
    writeScript(machine, workspace.root, 'client', code);
    const exec = machine.jumphost(
      workspace,
      'exec',
      ...bastion(),
      web.url,
      '--',
      './client',
      '{url}/a?b=1&c=2',
    );

    expect((await exec.succeeded([7])).stdout.trim()).toBe('hello 127.0.0.1');
    expect(web.requests).toEqual(['/a?b=1&c=2']);
    await workspace.nothingLeft();
  });

  test('open holds a tunnel until it is killed', async () => {
    const [workspace, echo] = [await machine.workspace(), await startEchoTarget()];
    const open = machine.jumphost(workspace, 'open', '--json', ...bastion(), `127.0.0.1:${echo.port}`);
    await open.until('the tunnel was open', () => open.stdout.endsWith('\n'));
    const [{ port }] = JSON.parse(open.stdout).tunnels;
    expect(await exchange(port, 'ping')).toBe('ping');

    await open.kill();
    await waitFor('the port to close', async () => !(await acceptsConnections(port)));
  });

  test("install writes this platform's package", async () => {
    const [workspace, project] = [await machine.workspace(), scratchFolder()];
    await machine.jumphost(workspace, 'install', '--dir', machine.path(project)).succeeded();
    expect(readdirSync(join(project, 'terraform.d/plugins/terraform.local/local/jumphost'))).toEqual([
      `terraform-provider-jumphost_${VERSION}_${machine.platform}.zip`,
    ]);
  });

  test('a script on PATH, a batch file on Windows, is the proxy_command and gets its arguments as text', async () => {
    const [folder, web] = [join(scratchFolder(), 'Cloud SDK (x86)'), await startHttpTarget()];
    const words = [
      'a b',
      '',
      'x&echo>written',
      '%PATH%',
      '"quoted" | ^more',
      'C:\\end\\',
      '--name=é,1;2',
      '!OS!',
    ];
    mkdirSync(folder);
    writeScript(
      machine,
      folder,
      'gcloud',
      `const [port, ...words] = process.argv.slice(2);
       require('fs').writeFileSync(__dirname + '/words.json', JSON.stringify(words));
       process.stdin.pipe(require('net').connect(port, '127.0.0.1')).pipe(process.stdout);`,
    );
    const workspace = await workspaceWith(
      `data "jumphost_ssh" "web" { url = "${web.url}" }\n${fetchAtApply(['data.jumphost_ssh.web'])}`,
      {
        proxy_command: ['gcloud', '%p', ...words.map((word) => word.replaceAll('%', '%%'))],
        command_env: { PATH: machine.path(folder) },
      },
    );
    await workspace.apply();

    expect(web.requests).toHaveLength(1);
    expect(JSON.parse(readFileSync(join(folder, 'words.json'), 'utf8'))).toEqual(words);
    expect(existsSync(join(workspace.root, 'written'))).toBe(false);
    await workspace.nothingLeft();
  });
});
