// Which differences between two runs give them two logins.
import { chmodSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { routeKey } from '../../../src/model/route-sharing.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { KeptLogin } from '../../../src/sidecar/kept-login.ts';
import { machineWith } from '../../support/machine.ts';

const BINARY = '\x7fELF';
const AWS_CONFIG = `
[profile plain]
[profile vault]
credential_process = aws-vault export --format=json prod
[profile own]
credential_process = ~/bin/script
[profile "on own"]
role_arn = arn:aws:iam::111122223333:role/a
source_profile = own
[profile web]
web_identity_token_file = token`;

const SSH_CONFIG = `
Match host minted exec "script 2>/dev/null"
Match host minted-by-variable exec "by-variable 2>/dev/null"
Match host minted-by-file exec "script <ssh.cfg 2>/dev/null"`;

let base;
beforeAll(() => {
  base = machineWith({
    ...Object.fromEntries(
      ['ssh', 'aws', 'aws-vault', 'dialog', 'shims/nc'].map((name) => [`bin/${name}`, BINARY]),
    ),
    'bin/cloudflared': '#!/bin/sh\nexec real-cloudflared "$(cat .target)"',
    'bin/script': '#!/bin/sh\nno-such-vault show bastion',
    'bin/by-variable': '#!/bin/sh\nno-such-vault show "$TF_VAR_stage"',
    'bin/by-file': '#!/bin/sh\ncat ssh.cfg',
    'one/ssh.cfg': '',
    'two/ssh.cfg': '',
    '.aws/config': AWS_CONFIG,
    '.ssh/config': SSH_CONFIG,
  });
  for (const name of readdirSync(join(base.home, 'bin'))) chmodSync(join(base.home, 'bin', name), 0o700);
});

function routeIn(folder, settings, env = {}) {
  const cwd = join(base.home, folder);
  const machine = {
    ...base,
    cwd,
    env: { ...base.env, PATH: `${base.home}/bin:${base.home}/bin/shims`, PWD: cwd, ...env },
  };
  return resolveRoute({ hostname: 'bastion', ...settings }, 'bastion', machine);
}

const proxy = (...proxy_command) => ({ proxy_command });
const profile = (name) => ({ aws_ssm: { instance_id: 'i-0123456789abcdef0', profile: name } });
const ALL = ['folder', 'TF_VAR_', 'variable'];

test.each([
  [{}, {}, []],
  [{ private_key_file: '../key' }, {}, []],
  [{ private_key_file: 'key' }, {}, ['folder']],
  [proxy('ssh', '-W', '%h:22', 'jump'), {}, ['variable']],
  [proxy('sh', '-c', "aws ssm start-session --target %h --parameters 'portNumber=22'"), {}, ['variable']],
  [proxy('ssh', '-F', 'ssh.cfg', 'jump'), {}, ALL],
  [proxy('ssh', '-Fssh.cfg', 'jump'), {}, ALL],
  [proxy('ssh', '-i', './not-made-yet', 'jump'), {}, ALL],
  [proxy('aws', 'ssm'), { AWS_CONFIG_FILE: 'ssh.cfg' }, ALL],
  [proxy('sh', '-c', 'ssh -W %h:22 "$TF_VAR_stage"'), {}, ALL],
  [proxy('sh', '-c', 'ssh -W %h:22 $(terraform output -raw jump)'), {}, ALL],
  [proxy('script'), {}, ALL],
  [proxy('aws-vault', 'exec', 'prod', '--', 'aws', 'ssm'), {}, ['variable']],
  [proxy('aws-vault', 'exec', 'prod', '--', 'script'), {}, ALL],
  [proxy('aws-vault', 'exec', 'prod', '--', 'cloudflared'), {}, ALL],
  [proxy('ssh', '-oProxyCommand=~/bin/script %h', 'jump'), {}, ALL],
  [proxy('ssh', '-i', '~/one/ssh.cfg', 'jump'), {}, ['variable']],
  [{ hostname: 'minted' }, {}, ['variable']],
  [{ hostname: 'minted-by-variable' }, {}, ['TF_VAR_', 'variable']],
  [{ hostname: 'minted-by-file' }, {}, ['folder', 'variable']],
  [proxy('cloudflared'), {}, ALL],
  [proxy('nc', '%h', '22'), {}, ALL],
  [{ before_connect_command: ['aws', 's3', 'cp', 's3://keys/key', 'key'] }, {}, ALL],
  [profile('plain'), {}, []],
  [profile('vault'), {}, ['variable']],
  [profile('own'), {}, ALL],
  [profile('on own'), {}, ALL],
  [profile('web'), {}, ['folder']],
  [{}, { SSH_ASKPASS: 'dialog' }, ['variable']],
  [{}, { SSH_ASKPASS: 'script' }, ['variable']],
  [{}, { SSH_ASKPASS: 'by-variable' }, ['TF_VAR_', 'variable']],
  [{}, { SSH_ASKPASS: 'by-file' }, ['folder', 'variable']],
])('%j with %j is told apart by %j', async (settings, env, expected) => {
  const keyIn = async (folder, more) => routeKey(await routeIn(folder, settings, { ...env, ...more }));
  const others = {
    folder: await keyIn('two'),
    TF_VAR_: await keyIn('one', { TF_VAR_stage: 'prod' }),
    variable: await keyIn('one', { VAULT_ADDR: 'https://prod' }),
    shell: await keyIn('one', { _: '/bin/terraform', SHLVL: '2', OLDPWD: '/' }),
  };
  const key = await keyIn('one');

  expect(Object.keys(others).filter((name) => others[name] !== key)).toEqual(expected);
});

test('what does not tell routes apart is not given to the command', async () => {
  const [{ command }] = (
    await routeIn('one', proxy('ssh', 'jump'), { TF_VAR_stage: 'prod', AWS_PROFILE: 'a' })
  ).paths[0];

  expect([command.cwd, Object.keys(command.env)]).toEqual(['/', ['AWS_PROFILE', 'HOME', 'PATH']]);
});

test('a kept login does not serve a run whose Match exec may mint another certificate', async () => {
  const routeAs = (folder, ROLE) => routeIn(folder, { hostname: 'minted' }, { ROLE });
  const login = new KeptLogin(await routeAs('one', 'admin'));
  const facts = { isMember: false, isConnected: true, hasAskpassAnswered: false };
  login.holdFor(60_000);

  expect(login.serves(await routeAs('two', 'admin'), facts)).toBe(true);
  expect(login.serves(await routeAs('one', 'reader'), facts)).toBe(false);
});

describe('a kept login', () => {
  const FACTS = { isMember: false, isConnected: true, hasAskpassAnswered: false };
  const ASKPASS = { SSH_ASKPASS: 'script' };

  test.each([
    ['login', { connect_timeout: '5m', retry_login: true, linger: '1m' }, {}, {}, true],
    ['linger', { connect_timeout: '5m' }, {}, {}, true],
    ['nothing', { connect_timeout: '5m' }, {}, {}, false],
    ['nothing', { connect_timeout: '5m' }, {}, { isMember: true }, false],
    ['an expired login', { connect_timeout: '5m' }, {}, {}, false],
    ['an expired login', { connect_timeout: '5m' }, {}, { isMember: true }, true],
    ['login', { password: 'other' }, {}, {}, false],
    ['login', { username: 'other' }, {}, { isMember: true }, false],
    ['login', { host_key_policy: 'strict' }, {}, {}, false],
    ['login', { via: [{ hostname: 'jump' }] }, {}, {}, false],
    ['login', {}, { SSH_AUTH_SOCK: '/other' }, {}, false],
    ['login', {}, ASKPASS, { hasAskpassAnswered: true }, true],
    ['login', {}, ASKPASS, { isConnected: false }, false],
    ['linger', {}, ASKPASS, {}, true],
    ['linger', {}, ASKPASS, { hasAskpassAnswered: true }, false],
  ])('kept by %s, for a run with %j and %j, where %j: %j', async (keptBy, settings, env, facts, expected) => {
    const login = new KeptLogin(await routeIn('one', keptBy === 'linger' ? { linger: '1h' } : {}));
    if (keptBy.endsWith('login')) login.holdFor(keptBy === 'login' ? 60_000 : -1);

    expect(login.serves(await routeIn('two', settings, env), { ...FACTS, ...facts })).toBe(expected);
  });
});
