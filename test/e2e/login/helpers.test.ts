// What the user's own programs print, and what they leave running.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { INSTANCE, secretOf, startAws } from '../../support/aws.ts';
import { WITH_PIPES } from '../../support/child.ts';
import { startJumphost } from '../../support/command-line.ts';
import { scratchFile, shellScript } from '../../support/credentials.ts';
import {
  createWorkspace,
  familyOf,
  freePort,
  waitFor,
  hcl,
  isRunning,
  onCleanUp,
  providerBlock,
  scratchFolder,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { netcat } from '../../support/other-servers.ts';
import { killAll } from '../../support/processes.ts';
import { inTerminal, shellWords } from '../../support/terminal.ts';

const CODE = 'Enter the code WDJB-MJHT at https://login.test/device';

/** A helper that opens a browser, prints a device code with no line break, waits for `approve`, and goes on with `rest`. */
function deviceLogin(rest) {
  const [folder, pidFile] = [scratchFolder(), scratchFile('')];
  const browser = shellScript('while :; do sleep 1; done');
  const browserPids = () => readFileSync(pidFile, 'utf8').split('\n').filter(Boolean).map(Number);
  onCleanUp(() => killAll(browserPids()));
  const program = shellScript(`
    ${browser} https://login.test/device > /dev/null & echo $! >> ${pidFile}
    printf 'using %s\\n\\033[2J${CODE}' "$API_TOKEN" >&2
    until [ -e ${join(folder, 'approved')} ]; do sleep 0.1; done
    ${rest}`);
  return { program, browserPids, approve: () => writeFiles(folder, { approved: '' }) };
}

async function expectBrowserOutlives(workspace, helper) {
  await waitFor('the sidecar to end', () => workspace.sidecarPids().length === 0);
  const browsers = helper.browserPids();
  await waitFor('all else to end', () =>
    workspace.processes().every((pid) => familyOf(browsers[0]).includes(pid)),
  );
  expect(browsers.map(isRunning)).toEqual([true]);
}

const env = { API_TOKEN: 'hunter22' };

test("an exec plugin's device code shows in Terraform's terminal while it waits, and its browser lives on", async () => {
  const helper = deviceLogin('exit 3');
  const workspace = await createWorkspace(
    `resource "jumphost_kubernetes" "web" {
       service = "web"
       port    = 80
       kubernetes {
         host = "https://127.0.0.1:${await freePort()}"
         exec {
           api_version = "client.authentication.k8s.io/v1"
           command     = ${hcl(helper.program)}
         }
       }
     }`,
    { providers: [], env },
  );
  const terminal = inTerminal(workspace, shellWords([workspace.program, 'plan', '-input=false']));

  await terminal.shows(`exec (script): ${CODE}`);
  helper.approve();

  await terminal.shows('exited with status 3');
  expect(terminal.screen()).toContain('exec (script): using [redacted]');
  expect(terminal.screen()).not.toMatch(/hunter22|\[2J/);
  await expectBrowserOutlives(workspace, helper);
});

test("a proxy command's shows in a job's log, and its browser outlives the tunnel", async () => {
  const [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
  const helper = deviceLogin('exec "$@"');
  const settings = { ...sshd.settings, proxy_command: [helper.program, ...netcat(), '%h', '%p'] };
  const workspace = await createWorkspace(
    `${providerBlock(settings)} data "jumphost_ssh" "web" { url = "${web.url}" }`,
    { providers: [], env },
  );
  const plan = workspace.spawn(['plan'], { wrapper: WITH_PIPES });

  await plan.until('it showed the code', () => plan.stdout.includes(CODE));
  helper.approve();

  await plan.succeeded();
  await expectBrowserOutlives(workspace, helper);
});

test("a credential_process's shows under a command", async () => {
  const [aws, web] = await Promise.all([startAws(), startHttpTarget()]);
  const helper = deviceLogin(
    `echo '{"Version": 1, "AccessKeyId": "AKIA-me", "SecretAccessKey": "${secretOf('AKIA-me')}"}'`,
  );
  const workspace = await createWorkspace('', { providers: [], env: { ...aws.env, ...env } });
  writeFiles(workspace.home, { '.aws/config': `[profile me]\ncredential_process = ${helper.program}\n` });
  const route = ['--type', 'ssm', '--aws-ssm-instance-id', INSTANCE, '--aws-ssm-profile', 'me'];
  const exec = startJumphost(workspace, [
    'exec',
    ...route,
    `http://localhost:${web.port}`,
    '--',
    'curl',
    '-s',
    '{url}',
  ]);

  await exec.until('it showed the code', () => exec.stderr.includes(`credential_process: ${CODE}`));
  helper.approve();

  expect(await exec.finished).toMatchObject({ code: 0, stdout: 'hello' });
  await expectBrowserOutlives(workspace, helper);
});
