// Through the executable, since AWS's packages read the process's own environment.
import { createHash } from 'node:crypto';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { awsBlock, INSTANCE, REGION, secretOf, startAws } from '../../support/aws.ts';
import { jumphost } from '../../support/command-line.ts';
import {
  createWorkspace,
  EXECUTABLE,
  holdAtPrompt,
  onCleanUp,
  output,
  scratchFolder,
  startHttpTarget,
  waitFor,
} from '../../support/index.ts';
import { writeFiles } from '../../support/machine.ts';

const role = (name) => `arn:aws:iam::111122223333:role/${name}`;
const keys = (key) => `aws_access_key_id = ${key}\naws_secret_access_key = ${secretOf(key)}\n`;
const ssoToken = (session, expiresAt, more = {}) => ({
  [`.aws/sso/cache/${createHash('sha1').update(session).digest('hex')}.json`]: JSON.stringify({
    accessToken: 'sso-token',
    expiresAt,
    ...more,
  }),
});
const ssoProfile = (name) => `
[profile ${name}]
sso_session = ${name}
sso_account_id = 111122223333
sso_role_name = Deploy
[sso-session ${name}]
sso_start_url = https://start.aws.test
sso_region = us-east-1
`;

const FILES = {
  '.aws/credentials': `\uFEFF[default]\r\n${keys('AKIA-default')}[static]\n${keys('AKIA-static')}[loud]\nAWS_ACCESS_KEY_ID="AKIA-loud"\nAWS_SECRET_ACCESS_KEY=${secretOf('AKIA-loud')}\n`,
  '.aws/config': `
[profile static]
region = eu-north-1
[profile bare]
output = json
[profile chained]
role_arn = ${role('chained')}
source_profile = role
[profile role]
role_arn = ${role('first')}
source_profile = static
[profile web]
role_arn = ${role('profile-web')}
web_identity_token_file = TOKEN_FILE
[profile process]
credential_process = "$HOME/get keys" --secret hunter22
[profile failing]
credential_process = echo "token: hunter22" >&2; exit 3 # --secret hunter22
[profile mfa]
role_arn = ${role('mfa')}
source_profile = static
mfa_serial = arn:aws:iam::111122223333:mfa/dev
[profile circle]
role_arn = ${role('circle')}
source_profile = circle
${['sso', 'stale', 'expired', 'revoked', 'huge'].map(ssoProfile).join('')}`.replace('"$HOME', 'sh "$HOME'),
  'get keys': `echo '{"Version": 1, "AccessKeyId": "AKIA-'$WHO'", "SecretAccessKey": "${secretOf("AKIA-'$WHO'")}"}'`,
  token: 'web-token',
  more: `[static]\n${keys('AKIA-more')}`,
  ...ssoToken('sso', '2100-01-01T00:00:00Z'),
  ...ssoToken('stale', '2020-01-01T00:00:00Z', {
    accessToken: 'old',
    refreshToken: 'r',
    clientId: 'c',
    clientSecret: 's',
  }),
  ...ssoToken('huge', '2100-01-01T00:00:00Z', { more: '['.repeat(2 ** 20) }),
  ...ssoToken('expired', '2020-01-01T00:00:00Z'),
  ...ssoToken('revoked', '2100-01-01T00:00:00Z', { accessToken: 'revoked' }),
};
const ENV_KEYS = { AWS_ACCESS_KEY_ID: 'AKIA-env', AWS_SECRET_ACCESS_KEY: secretOf('AKIA-env') };
const WEB = { AWS_WEB_IDENTITY_TOKEN_FILE: '~/token', AWS_ROLE_ARN: role('web') };

let aws, web, workspace;

async function workspaceWith(files) {
  const made = await createWorkspace(files, { env: { ...aws.endpoints, AWS_REGION: REGION } });
  const config = FILES['.aws/config'].replace('TOKEN_FILE', join(made.home, 'token'));
  writeFiles(made.home, { ...FILES, '.aws/config': config });
  return made;
}

beforeAll(async () => {
  [aws, web] = [await startAws(), await startHttpTarget()];
  workspace = await workspaceWith({});
});

function check(block, env) {
  const options = Object.entries({ instance_id: INSTANCE, ...block }).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => [`--aws-ssm-${name.replaceAll('_', '-')}`, value]),
  );
  return jumphost(workspace, ['check', '--type', 'ssm', ...options, `localhost:${web.port}`], env);
}

const lastCall = async (action) => (await aws.state()).Calls.findLast(({ Action }) => Action === action);
const onMetadataMock = () => ({
  AWS_EC2_METADATA_DISABLED: undefined,
  AWS_EC2_METADATA_SERVICE_ENDPOINT: aws.url,
});
const container = () => ({
  AWS_CONTAINER_CREDENTIALS_FULL_URI: `${aws.url}/container`,
  AWS_CONTAINER_AUTHORIZATION_TOKEN: 'container-token',
});

test.each([
  ['the default profile, with a BOM and CRLF', 'AKIA-default', {}, () => ({})],
  [
    'keys in the environment before AWS_PROFILE',
    'AKIA-env',
    {},
    () => ({ ...ENV_KEYS, AWS_PROFILE: 'static' }),
  ],
  [
    "the block's profile before keys in the environment",
    'AKIA-static',
    { profile: 'static' },
    () => ENV_KEYS,
  ],
  ['web identity before AWS_PROFILE', 'ASIA-web', {}, () => ({ ...WEB, AWS_PROFILE: 'static' })],
  ['names in upper case, and a value in quotes', 'AKIA-loud', {}, () => ({ AWS_PROFILE: 'loud' })],
  [
    'the later of two files',
    'AKIA-more',
    { profile: 'static', shared_credentials_files: ['~/.aws/credentials', '~/more'] },
    () => ({}),
  ],
  ['a chain of roles', 'ASIA-chained', { profile: 'chained' }, () => ({})],
  ["a profile's web identity", 'ASIA-profile-web', { profile: 'web' }, () => ({})],
  ['an SSO login that must be refreshed', 'ASIA-sso', { profile: 'stale' }, () => ({})],
  [
    'a container before the instance',
    'ASIA-container',
    { profile: 'bare' },
    () => ({ ...onMetadataMock(), ...container() }),
  ],
])('credentials come from %s', async (_, key, block, env) => {
  expect(await check(block, env())).toMatchObject({ code: 0 });
  expect((await lastCall('ssm:StartSession')).Key.replace(/-\d+$/, '')).toBe(key);
});

test('keys in the environment work for a user who may not look into HOME', async () => {
  const HOME = scratchFolder();
  chmodSync(HOME, 0);
  onCleanUp(() => chmodSync(HOME, 0o700));
  // In a user namespace with no mapping, even root is held to a folder's mode.
  const command = ['unshare', '--user', 'sh', '-c', 'ls "$HOME" || exec "$@"', 'sh', EXECUTABLE, 'check'];
  const options = ['--type', 'ssm', '--aws-ssm-instance-id', INSTANCE, `localhost:${web.port}`];

  const said = await output([...command, ...options], { env: { ...workspace.env, ...ENV_KEYS, HOME } });

  expect(said).toContain('credentials from AWS_ACCESS_KEY_ID');
});

test("the region is the environment's, then the profile's, then the instance's", async () => {
  const region = async (block, env) => {
    expect(await check(block, env)).toMatchObject({ code: 0 });
    return (await lastCall('ssm:StartSession')).Region;
  };

  expect(await region({ profile: 'static' }, {})).toBe(REGION);
  expect(await region({ profile: 'static' }, { AWS_REGION: undefined })).toBe('eu-north-1');
  expect(await region({}, { AWS_REGION: undefined, ...onMetadataMock() })).toBe('ap-south-1');
});

test.each([
  ['Run: aws sso login --profile expired', { profile: 'expired' }, {}],
  ['Run: aws sso login --profile revoked', { profile: 'revoked' }, {}],
  ['.json is over the limit of 1 MiB', { profile: 'huge' }, {}],
  ['AWS_PROFILE names the profile "prod", which is not in', {}, { AWS_PROFILE: 'prod', ...ENV_KEYS }],
  ['instance metadata is turned off', { profile: 'bare' }, {}],
  ['needs an MFA code', { profile: 'mfa' }, {}],
  ['leads round in a circle', { profile: 'circle' }, {}],
  ['"failing", exited with status 3', { profile: 'failing' }, { SOME_TOKEN: 'hunter22' }],
  [
    'did not accept the credentials from AWS_ACCESS_KEY_ID',
    {},
    { ...ENV_KEYS, AWS_SECRET_ACCESS_KEY: 'hunter22' },
  ],
  ['No AWS region is set', {}, { AWS_REGION: undefined }],
  ['cannot be read: it is a folder', { shared_config_files: '~/.aws' }, {}],
])('the error says: %s', async (words, block, env) => {
  const { code, text } = await check(block, env);

  expect([code, text]).toEqual([1, expect.stringContaining(words)]);
  expect(text).not.toContain('hunter22');
});

test('a role that may not be assumed names sts:AssumeRole', async () => {
  await aws.set({ Allowed: [] });
  const { text } = await check({ assume_role_role_arn: role('deploy') }, {}).finally(() =>
    aws.set({ Allowed: null }),
  );

  expect(text).toMatch(/AWS denied a permission.*profile "default" are not allowed sts:AssumeRole/);
});

test('a sidecar, which has no environment of its own, gets credentials from SSO, a process and the instance', async () => {
  const tunnels = ['sso', 'process', 'bare'].map(
    (profile) =>
      `data "jumphost_ssm" "${profile}" {\nname = "${profile}"\nport = ${web.port}\n${awsBlock('aws_ssm', { profile })}}\n`,
  );
  const root = await workspaceWith(tunnels.join(''));
  const before = (await aws.state()).Calls.length;

  await root.succeed(['plan'], { env: { ...onMetadataMock(), WHO: 'process' } });

  const starts = (await aws.state()).Calls.slice(before).filter(
    ({ Action }) => Action === 'ssm:StartSession',
  );
  expect(starts.map(({ Key }) => Key.replace(/-\d+$/, '')).toSorted()).toEqual([
    'AKIA-process',
    'ASIA-instance',
    'ASIA-sso',
  ]);
  await root.nothingLeft();
});

test('a resume gets new credentials, both when their time is up and when AWS says that it is', async () => {
  const assumeRole = `assume_role {\nrole_arn = "${role('deploy')}"\nsession_name = "ci"\nexternal_id = "id"\nduration = "20m"\n}`;
  const root = await workspaceWith(`
    data "jumphost_ssm" "web" {\nport = ${web.port}\n${awsBlock('aws_ssm', {}, assumeRole)}}
    output "port" { value = data.jumphost_ssm.web.local_port }`);
  await aws.set({ CredentialSeconds: 0 });
  const apply = await holdAtPrompt(root);
  const resumedWith = async () => {
    const { Sockets } = (await aws.closeSockets()).Sessions.at(-1);
    await waitFor('the resume', async () => (await aws.state()).Sessions.at(-1).Sockets > Sockets);
    return (await lastCall('ssm:ResumeSession')).Key;
  };
  const first = (await lastCall('ssmmessages:OpenDataChannel')).Key;

  await aws.set({ CredentialSeconds: 3600 });
  const [second, kept] = [await resumedWith(), await resumedWith()];
  await aws.set({ ExpiredKeys: [second] });
  const third = await resumedWith();

  expect([new Set([first, second, third]).size, kept]).toEqual([3, second]);
  expect((await lastCall('sts:AssumeRole')).Params).toMatchObject({
    RoleSessionName: 'ci',
    ExternalId: 'id',
    DurationSeconds: '1200',
  });
  expect(await (await fetch(`http://127.0.0.1:${apply.port()}`)).text()).toBe('hello');
});
