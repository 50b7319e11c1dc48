// Questions under real Terraform and OpenTofu, on a real pseudo-terminal.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { awsCli } from '../../../scripts/tools/aws.ts';
import { awsCliEnv } from '../../support/aws-cli.ts';
import { INSTANCE, secretOf, startAws } from '../../support/aws.ts';
import { routeTo } from '../../support/command-line.ts';
import { encrypt, shellScript } from '../../support/credentials.ts';
import {
  createWorkspace,
  EXECUTABLE,
  providerBlock,
  startHttpTarget,
  startSshd,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';
import { ONE_TIME_CODES, startPamSshd } from '../../support/other-servers.ts';
import { CTRL_C, inTerminal, shellWords } from '../../support/terminal.ts';

const PASSPHRASE = 'open sesame';
const ASKS_PASSPHRASE = /Enter passphrase[^\r\n]*: /;

let sshd, locked, web;
beforeAll(async () => {
  [sshd, web] = await Promise.all([startSshd(), startHttpTarget()]);
  locked = { ...sshd.settings, private_key_file: (await encrypt(sshd.key, PASSPHRASE)).file };
});

const tunnel = (name = 'web', more = '') =>
  `resource "jumphost_ssh" "${name}" {\nurl = "${web.url}"\n${more}\n}\n`;
const READ = 'data "jumphost_ssh" "web" {\nport = 9\ncheck_target = false\n}';
const rootWith = (settings, rest = READ, options = {}) =>
  createWorkspace(providerBlock(settings) + rest, { providers: [], ...options });
const terraform = (workspace, ...args) => shellWords([workspace.program, ...args]);
const command = (name, settings, ...args) =>
  shellWords([EXECUTABLE, name, ...routeTo({ settings }), ...args]);
const keepingModes = (line) =>
  `trap : INT; before=$(stty -g); ${line}; echo "code $?"; [ "$before" = "$(stty -g)" ]`;
const textOf = (terminal) => terminal.screen().replace(/\s+/g, ' ');

test.each(['terraform-1.15.5', 'opentofu-1.11.5'])(
  '%s asks for each part of a login, takes a second try at each, and then gets its own "yes"',
  async (core) => {
    const pam = await startPamSshd(['password', 'code'], {
      password: 'hunter2',
      key: sshd.key,
      config: ['AuthenticationMethods publickey,keyboard-interactive'],
    });
    const settings = { ...pam.settings, private_key_file: locked.private_key_file, host_key: undefined };
    // It would give "the passphrase is wrong", were it asked.
    const env = { SSH_ASKPASS: shellScript('read -r line < /dev/tty; echo "$line"') };
    const workspace = await rootWith(settings, tunnel() + tunnel('other', 'name = "other"'), { core, env });
    const terminal = inTerminal(workspace, keepingModes(terraform(workspace, 'apply')));

    await terminal.answer(ASKS_PASSPHRASE, 'mistyped');
    await terminal.shows('Try again');
    await terminal.answer(ASKS_PASSPHRASE, PASSPHRASE);
    await terminal.shows('is not known, and would get a password');
    await terminal.answer('Type "yes"', 'y');
    await terminal.answer('Type "yes"', 'yes');
    await terminal.answer("'s password: ", 'hunter2');
    await terminal.answer('One-time password', '000000');
    await terminal.shows('Try again');
    await terminal.answer("'s password: ", 'hunter2');
    await terminal.answer('One-time password', ONE_TIME_CODES[0]);
    await terminal.answer('Enter a value: ', 'yes');
    await terminal.shows('Apply complete! Resources: 2 added');

    expect((await terminal.finished).code).toBe(0);
    expect(terminal.screen()).not.toMatch(/mistyped|sesame|hunter2|000000|755224/);
    expect(pam.logins()).toBe(1);
    await workspace.nothingLeft();
  },
);

test('the question outlasts connect_timeout and other output, and takes nothing that was typed before it', async () => {
  const workspace = await rootWith({ ...locked, connect_timeout: '4s' });
  const [start, noise] = ['start', 'noise'].map((name) => join(workspace.root, name));
  const when = (file) => `until [ -e ${file} ]; do sleep 0.1; done`;
  const line = `(${when(noise)}; echo 'Still reading...') & ${when(start)}; stty cols 200; ${terraform(workspace, 'plan')}`;
  const terminal = inTerminal(workspace, line);
  terminal.type('yes\r');
  await terminal.shows('yes');
  writeFiles(workspace.root, { start: '' });

  await terminal.shows(ASKS_PASSPHRASE);
  // The passing of this time is what is tested.
  await sleep(4500);
  expect(terminal.rows().filter((row) => ASKS_PASSPHRASE.test(row))).toHaveLength(1);
  writeFiles(workspace.root, { noise: '' });
  await terminal.shows('Still reading...');
  await terminal.shows(ASKS_PASSPHRASE);
  expect(terminal.rows().at(-1)).toBe(`Enter passphrase for key '${locked.private_key_file}': `);
  terminal.type(`${PASSPHRASE}\r`);

  expect((await terminal.finished).code).toBe(0);
  expect(terminal.screen()).not.toContain('Try again');
});

test('two aliases ask one after the other', async () => {
  const other = {
    ...locked,
    alias: 'other',
    private_key_file: (await encrypt(sshd.key, 'abracadabra')).file,
  };
  const workspace = await rootWith(
    locked,
    providerBlock(other) + tunnel() + tunnel('other', 'provider = jumphost.other\nname = "b"'),
  );
  const terminal = inTerminal(workspace, keepingModes(`stty cols 200; ${terraform(workspace, 'plan')}`));
  const answers = { [locked.private_key_file]: PASSPHRASE, [other.private_key_file]: 'abracadabra' };

  while (Object.keys(answers).length > 0) {
    const file = await terminal.shows(new RegExp(Object.keys(answers).join('|')));
    terminal.type(`${answers[file]}\r`);
    Reflect.deleteProperty(answers, file);
  }

  await terminal.shows('code 0');
  expect((await terminal.finished).code).toBe(0);
  expect(terminal.screen()).not.toMatch(/Try again|sesame|abracadabra/);
});

test('a wrong password is asked for three times in all, and Ctrl-C ends the run with the terminal as it was', async () => {
  const pam = await startPamSshd(['password'], { password: 'hunter2', authorizedKeys: [] });
  const workspace = await rootWith(pam.settings);
  const plan = terraform(workspace, 'plan');
  const terminal = inTerminal(workspace, keepingModes(`${plan}; ${plan}`));

  for (let tries = 0; tries < 3; tries++) await terminal.answer("'s password: ", 'wrong');
  await terminal.shows('The bastion refused the login');
  await terminal.shows("'s password: ");
  terminal.type(`half${CTRL_C}`);
  await terminal.shows('Interrupt received');
  await terminal.shows('code 1');

  expect((await terminal.finished).code).toBe(0);
  expect(pam.log().match(/^Failed keyboard-interactive/gm)).toHaveLength(3);
  await workspace.nothingLeft();
});

test('a passphrase has three tries, the password method follows, and a signal at its question restores the terminal', async () => {
  const server = await startSshd({ key: sshd.key, password: 'hunter2' });
  const settings = { ...server.settings, private_key_file: locked.private_key_file };
  const workspace = await rootWith(settings, READ, { core: 'terraform-1.5.7' });
  const terminal = inTerminal(
    workspace,
    keepingModes(`sh -c 'echo "PID $$."; exec "$@"' sh ${terraform(workspace, 'plan')}`),
  );
  const pid = Number((await terminal.shows(/PID \d+\./)).slice(4, -1));

  for (let tries = 0; tries < 3; tries++) await terminal.answer(ASKS_PASSPHRASE, 'wrong');
  await terminal.answer("'s password: ", 'wrong');
  await terminal.shows(/Try again\.\s+\S+ password: /);
  process.kill(pid, 'SIGTERM');

  await terminal.shows('code 1');
  expect((await terminal.finished).code).toBe(0);
  await workspace.nothingLeft();
});

test.each([
  ['-input=false', (plan) => `${plan} -input=false`],
  ['-json', (plan) => `${plan} -json`],
  ['TF_INPUT=0', (plan) => `TF_INPUT=0 ${plan}`],
  ['CI', (plan) => `CI=true ${plan}`],
  ['a background job', (plan) => `set -m; ${plan} & wait $!`],
  ['no terminal', (plan) => `setsid --wait ${plan}`],
])('with %s nobody is asked, and the error has the remedy', async (_, lineOf) => {
  const workspace = await rootWith(locked);
  const terminal = inTerminal(workspace, lineOf(terraform(workspace, 'plan')));

  expect((await terminal.finished).code).toBe(1);
  expect(textOf(terminal)).toMatch(/it is encrypted.*run \\?"jumphost login\\?" first/);
  expect(terminal.screen()).not.toMatch(ASKS_PASSPHRASE);
});

test('in CI, or as a background job, a command asks nobody, but `login` asks in the foreground', async () => {
  const workspace = await createWorkspace('', { providers: [] });
  const exec = command('exec', locked, web.url, '--', 'true');
  const terminal = inTerminal(
    workspace,
    `set -m; CI=true ${exec}; CI=true ${command('check', locked)}; ${exec} & wait $!; echo "code $?"
    TF_IN_AUTOMATION=1 ${command('login', locked, '--for=1s')}`,
  );

  expect(await terminal.shows(/code \d+|Enter passphrase/)).toBe('code 125');
  expect(textOf(terminal).match(/run "jumphost login" first/g)).toHaveLength(3);
  await terminal.answer(ASKS_PASSPHRASE, PASSPHRASE);
  expect((await terminal.finished).code).toBe(0);
});

test('runs that share a terminal ask one after the other', async () => {
  const other = { ...locked, private_key_file: (await encrypt(sshd.key, 'abracadabra')).file };
  const workspace = await createWorkspace('', { providers: [] });
  const exec = (settings) => command('exec', settings, web.url, '--', 'true');
  const terminal = inTerminal(
    workspace,
    keepingModes(`stty cols 200; ${exec(locked)} & ${command('check', other)} && wait $!`),
  );
  const answers = { [locked.private_key_file]: PASSPHRASE, [other.private_key_file]: 'abracadabra' };
  const question = new RegExp(`Enter passphrase.*?(${Object.keys(answers).join('|')})`, 'g');
  const answerNext = async (pauseMs) => {
    const shown = await terminal.shows(new RegExp(question.source));
    await sleep(pauseMs);
    const asked = terminal.screen().match(question).length;
    terminal.type(`${answers[Object.keys(answers).find((file) => shown.includes(file))]}\r`);
    return asked;
  };

  expect(await answerNext(1500)).toBe(1);
  await answerNext(0);

  await terminal.shows('code 0');
  expect((await terminal.finished).code).toBe(0);
});

test("a saved plan asks too, and a run without input does not wait for another terminal's answer", async () => {
  const dependent = 'resource "terraform_data" "use" { input = [jumphost_ssh.web.id, timestamp()] }';
  const workspace = await rootWith(locked, `${tunnel()}${dependent}\n${READ}`);
  const apply = `${terraform(workspace, 'apply', '-auto-approve')} && ${terraform(workspace, 'plan', '-out=plan')}`;
  const terminal = inTerminal(
    workspace,
    `(export JUMPHOST_PASSPHRASE='${PASSPHRASE}'; ${apply}) && ${terraform(workspace, 'apply', 'plan')}`,
  );

  await terminal.shows(ASKS_PASSPHRASE);
  const other = await workspace.run(['plan', '-input=false', '-lock=false']);
  terminal.type(`${PASSPHRASE}\r`);

  expect([other.code, other.text]).toEqual([
    1,
    expect.stringContaining('waits for an answer in the terminal of PID'),
  ]);
  expect((await terminal.finished).code).toBe(0);
});

test('import asks while it can, before the dependent connects', async () => {
  const workspace = await rootWith(locked, `${tunnel()}resource "terraform_data" "found" {}`);
  await workspace.succeed(['apply', '-auto-approve', '-target=jumphost_ssh.web'], {
    env: { JUMPHOST_PASSPHRASE: PASSPHRASE },
  });
  const before = sshd.logins();
  const terminal = inTerminal(workspace, terraform(workspace, 'import', 'terraform_data.found', 'id'));

  await terminal.answer(ASKS_PASSPHRASE, PASSPHRASE);

  expect([(await terminal.finished).code, sshd.logins() - before]).toEqual([0, 1]);
});

test('check confirms a key, and open asks again after a lost connection', async () => {
  const pam = await startPamSshd(['code'], {
    config: ['AuthenticationMethods publickey,keyboard-interactive'],
  });
  const workspace = await createWorkspace('', { providers: [] });
  const route = routeTo(pam).slice(0, 3);
  const terminal = inTerminal(
    workspace,
    `${shellWords([EXECUTABLE, 'check', ...route])} && exec ${shellWords([EXECUTABLE, 'open', ...route, web.url])}`,
  );

  await terminal.answer('Type "yes"', 'yes');
  await terminal.answer('One-time password', ONE_TIME_CODES[0]);
  await terminal.shows('The route works');
  await terminal.answer('One-time password', ONE_TIME_CODES[1]);
  const url = await terminal.shows(/http:\/\/127\S+(?=\s)/);
  await terminal.shows('Press Ctrl-C');
  pam.dropSessions();
  await terminal.shows('Warning');
  const page = fetch(url).then((answer) => answer.text());
  await terminal.answer('One-time password', ONE_TIME_CODES[2]);

  expect(await page).toBe('hello');
  expect(pam.logins()).toBe(3);
});

test("an AWS profile's MFA code is asked for, and sent as the AWS CLI sends it", async () => {
  const aws = await startAws();
  const env = { ...(await awsCliEnv(aws)), AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  const serial = 'arn:aws:iam::111122223333:mfa/dev';
  writeFiles(env.HOME, {
    '.aws/credentials': `[me]\naws_access_key_id = AKIA-me\naws_secret_access_key = ${secretOf('AKIA-me')}\n`,
    '.aws/config': `[profile admin]\nrole_arn = arn:aws:iam::111122223333:role/admin\nsource_profile = me\nmfa_serial = ${serial}\n`,
  });
  const workspace = await createWorkspace(
    `provider "jumphost" {\naws_ssm {\ninstance_id = "${INSTANCE}"\nprofile = "admin"\n}\n}
     resource "jumphost_ssm" "web" { url = "http://localhost:${web.port}" }`,
    { providers: [], env },
  );
  const cli = shellWords([(await awsCli()).file, 'configure', 'export-credentials', '--profile', 'admin']);
  const terminal = inTerminal(
    workspace,
    `${cli} > /dev/null && ${terraform(workspace, 'apply', '-auto-approve')}`,
  );

  for (const code of ['246810', 'hunter2', '111111', '246 810'])
    await terminal.answer(`Enter MFA code for ${serial}: `, code);

  expect((await terminal.finished).code).toBe(0);
  const calls = (await aws.state()).Calls.filter(({ Action }) => Action === 'sts:AssumeRole');
  expect(calls.map(({ Params, Error }) => [Params.SerialNumber, Params.TokenCode, Error])).toEqual([
    [serial, '246810', ''],
    [serial, '111111', 'AccessDenied'],
    [serial, '246810', ''],
  ]);
});
