// AWS's files, from their bytes to the key that signs. e2e/aws/verdicts.test.ts compares the same with AWS's clients.
import { Attempt } from '../../../src/dial/attempt.ts';
import { Person } from '../../../src/dial/person.ts';
import { findCredentials } from '../../../src/legs/aws/credential-chain.ts';
import { Profiles } from '../../../src/legs/aws/profiles.ts';
import { LIMITS } from '../../../src/model/limits.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { INSTANCE } from '../../support/aws.ts';
import { machineWith, refusal } from '../../support/machine.ts';

const keys = (id, between = ' = ') =>
  `aws_access_key_id${between}${id}\naws_secret_access_key${between}secret\n`;
const ENV_KEYS = { AWS_ACCESS_KEY_ID: 'ENV', AWS_SECRET_ACCESS_KEY: 'secret' };
/** Prints a key whose id lists its arguments. */
const PROGRAM = `printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "s"}' "$(printf '<%s>' "$@")"`;

async function accessWith({ config = '', credentials = '' }, block = {}, env = {}) {
  const machine = machineWith({ '.aws/config': config, '.aws/credentials': credentials, keys: PROGRAM }, env);
  const settings = { aws_ssm: { instance_id: INSTANCE, profile: 'dev', ...block } };
  return (await resolveRoute(settings, 'bastion', machine, { lastLeg: 'aws-ssm' })).paths[0][0].access;
}

async function signer(files, block?, env?) {
  const access = await accessWith(files, block, { AWS_EC2_METADATA_DISABLED: 'true', ...env });
  const found = await Attempt.run(AbortSignal.timeout(60_000), { limitMs: 60_000 }, (attempt) =>
    findCredentials({ access, profiles: new Profiles(access), secrets: [], person: new Person(), attempt }),
  );
  return found.accessKeyId;
}

test('keys in the environment beat AWS_PROFILE, but not `profile`', async () => {
  const files = { credentials: `[dev]\n${keys('DEV')}` };

  expect(await signer(files, {}, ENV_KEYS)).toBe('DEV');
  expect(await signer(files, { profile: null }, { ...ENV_KEYS, AWS_PROFILE: 'dev' })).toBe('ENV');
  expect(await signer(files, { access_key: 'BLOCK', secret_key: 'secret' }, ENV_KEYS)).toBe('BLOCK');
});

test.each(['[prod]#live', '[prod] (old account)', '[prod];x', '[prod] - old # not [dev]', '  [prod]'])(
  'the header %j ends the profile above it',
  async (header) => {
    const files = { credentials: `[dev]\n${keys('DEV')}${header}\n${keys('PROD')}` };

    expect([await signer(files), await signer(files, { profile: 'prod' })]).toEqual(['DEV', 'PROD']);
  },
);

test.each([
  ['Team Dev', { credentials: `[Team Dev]\n${keys('DEV')}` }],
  ['my dev', { config: `[profile 'my dev']\n${keys('DEV')}` }],
  ['R&D', { config: `[profile R&D]\n${keys('DEV')}` }],
  ['c#', { config: `[profile c#] # not [prod]\n${keys('DEV')}` }],
  ['dev', { credentials: `[dev]\n${keys('DEV', ': ')}` }],
  ['dev', { config: `[profile dev]\ncli_pager =\n${keys('DEV')}`.replaceAll('\n', '\n  ') }],
  ['dev', { config: `[profile dev]\n${keys('DEV')}s3 =\n  aws_access_key_id = NESTED\n` }],
])('the profile %j is found in %j', async (profile, files) => {
  expect(await signer(files, { profile })).toBe('DEV');
});

test.each([
  ['UTF-16, as PowerShell writes it', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['Windows-1252 with CRLF', (text) => Buffer.from(text.replaceAll('\n', '\r\n'), 'latin1')],
])('a file in %s is read', async (_, saved) => {
  expect(await signer({ credentials: saved(`# région\n[dev]\n${keys('DEV')}`) })).toBe('DEV');
});

test('a role is not skipped for a colon, and a session is found under a name in quotes', async () => {
  const config = `[profile dev]\nrole_arn: arn:aws:iam::1:role/a\n[sso-session 'Acme Corp']\nsso_region = us-east-1`;
  const profiles = new Profiles(await accessWith({ config }));

  expect(profiles.current.get('role_arn')).toBe('arn:aws:iam::1:role/a');
  expect(profiles.find('sso-session', 'Acme Corp').get('sso_region')).toBe('us-east-1');
});

test.each([
  ['sh keys --one\n    --two=2\n    three', '<--one><--two=2><three>'],
  ['sh keys "a #b" c # for work', '<a #b><c>'],
  ['sh keys a \\\n    region=b', '<a><region=b>'],
])('the credential_process %j runs whole', async (command, words) => {
  expect(await signer({ config: `[profile dev]\ncredential_process = ${command}\n` })).toBe(words);
});

test.each([
  ['[profile dev]', 'DEV'],
  ['[profile "dev"]', '<process>'],
  ['[profile dev] (new)', '<process>'],
])(
  'of keys and a process under %s, %s signs: the AWS CLI decides what only it reads',
  async (header, key) => {
    expect(await signer({ config: `${header}\n${keys('DEV')}credential_process = sh keys process` })).toBe(
      key,
    );
  },
);

test.each([
  [`prod]\n${keys('PROD')}`, /neither a header nor a setting in line 4 of .*credentials/],
  [`[prod\n${keys('PROD')}`, /neither a header nor a setting in line 4 of/],
  [`[dev] (old account)\n${keys('OLD')}`, /header in line 4 of .* repeats an earlier one/],
  ['note = see\n  [wiki] first\nrole_arn = arn', /header in line 5 of .* is indented/],
  ['  more of the secret', /aws_secret_access_key in line 3 of .* goes on in an indented line/],
  ['role_arn = arn\nsource_profile = gone', /source_profile in line 5 of .* does not exist/],
  ['role_arn = arn\nsource_profile = dev\nmfa_serial = arn', /mfa_serial in line 6 of .* needs an MFA code/],
])('%j stops the login, and its line is named but not quoted', async (ending, words) => {
  const { cause } = await refusal(signer({ credentials: `[dev]\n${keys('DEV')}${ending}` }));

  expect(cause).toMatch(words);
  expect(cause).not.toMatch(/PROD|OLD|more of/);
});

test("a key that is nested by mistake is named, and the other file's is not used", async () => {
  const credentials = `[dev]\ncli_pager =\n${keys('DEV').replaceAll('aws_', '  aws_')}`;

  const { cause } = await refusal(signer({ credentials, config: `[profile dev]\n${keys('OLD')}` }));

  expect(cause).toMatch(/aws_access_key_id in line 3 of .*credentials is indented under/);
});

test('a role with nothing to assume it with is named', async () => {
  const { cause } = await refusal(signer({ config: '[profile dev]\nrole_arn = arn' }));

  expect(cause).toMatch(/role_arn in line 2 of .* has no credentials to be assumed with/);
});

const chain = Array.from(
  { length: 5000 },
  (_, at) => `[p${at}]\nrole_arn = a\nsource_profile = p${at + 1}\n`,
);

test.each([
  ['lines', '\n'.repeat(LIMITS.awsFileLines)],
  ['MiB', '#'.repeat(LIMITS.awsFileBytes + 1)],
  ['characters', `[p0]\ncredential_process = ${'"a'.repeat(LIMITS.awsValueChars)}`],
  ['roles in a row', chain.join('')],
])('a file over the limit of %s is refused', async (unit, credentials) => {
  const { cause } = await refusal(signer({ credentials }, { profile: 'p0' }));

  expect(cause).toMatch(new RegExp(`over the limit of \\d+ ${unit}`));
});
