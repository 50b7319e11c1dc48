// Seeded AWS set-ups, as what they mean. typing.ts turns their sections into the text of files.
import { createHash } from 'node:crypto';
import type { Random } from '../../../scripts/soak/random.ts';
import { secretOf } from '../aws.ts';

export type Settings = Record<string, string>;

export interface Section {
  file: 'config' | 'credentials';
  /** A `plain` section's name is its whole header. */
  kind: 'profile' | 'sso-session' | 'services' | 'plain';
  name: string;
  settings: Settings;
}

/** In any of its text, `@HOME@` stands for the home folder and `@URL@` for the stand-in. */
export interface SetUp {
  sections: Section[];
  /** Other files in the home folder. */
  files: Record<string, string>;
  env: Settings;
  /** Given as `--profile`, or in the block. */
  profile?: string;
  /** The row of the manual, if the AWS CLI and hashicorp/aws are expected to sign differently. */
  disagreement?: string;
}

const NAMES = ['dev', 'prod', 'Dev', 'team.eu', 'a-b_c', 'me@corp.com', '111122223333_Admin', 'org/dev'];
const ODD_NAMES = ['Team Dev', 'R&D', "o'neil", 'büro', 'dev(old)', 'a=b', 'x:y', 'c#', '__proto__'];
const REGIONS = ['eu-west-1', 'eu-north-1', 'us-east-1', 'ap-south-1'];
const FAR_REGIONS = [
  ...['us-gov-west-1', 'us-gov-west-1', 'cn-north-1', 'eusc-de-east-1'],
  ...['us-iso-east-1', 'us-isob-east-1', 'eu-isoe-west-1', 'us-isof-south-1'],
];

/** Prints a key that is named after its arguments. */
const KEY_PROGRAM = `key=AKIA-process$(printf '+%s' "$@" | tr -c 'A-Za-z0-9+' _)
printf '{"Version": 1, "AccessKeyId": "%s", "SecretAccessKey": "${secretOf('%s')}"}' "$key" "$key"`;
const ARGUMENTS = ['--profile=dev', '--role admin', '"a #b"', "'x ; y'", 'url=https://a.test/#/b', 'a\\ b'];

const roleArn = (name: string): string => `arn:aws:iam::111122223333:role/${name}`;

function keys(id: string, tokenName = 'aws_session_token'): Settings {
  const token = id.startsWith('ASIA') ? { [tokenName]: `token/of+${id}` } : {};
  return { aws_access_key_id: id, aws_secret_access_key: secretOf(id), ...token };
}

function asVariables(settings: Settings): Settings {
  return Object.fromEntries(Object.entries(settings).map(([name, value]) => [name.toUpperCase(), value]));
}

/** Builds one set-up. Each way to log in gives an identity that no other in the set-up has. */
class Builder {
  readonly setUp: SetUp = {
    sections: [],
    files: { 'get keys': KEY_PROGRAM, 'get-keys': KEY_PROGRAM },
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  };
  readonly random: Random;
  readonly #names = new Set(['default']);
  #count = 0;

  constructor(random: Random) {
    this.random = random;
  }

  newName(): string {
    const name = this.random.pick(this.random.oneIn(5) ? ODD_NAMES : NAMES);
    if (this.#names.has(name)) return this.newName();
    this.#names.add(name);
    return name;
  }

  add(file: Section['file'], name: string, settings: Settings, kind: Section['kind'] = 'profile'): void {
    const { sections } = this.setUp;
    const same = sections.find((one) => one.file === file && one.name === name && one.kind === kind);
    if (same) Object.assign(same.settings, settings);
    else sections.splice(this.random.below(sections.length + 1), 0, { file, kind, name, settings });
  }

  keys(): Settings {
    const id = `${this.random.oneIn(4) ? 'ASIA' : 'AKIA'}-key${++this.#count}`;
    return keys(id, this.random.oneIn(6) ? 'aws_security_token' : undefined);
  }

  lastingKeys(): Settings {
    return keys(`AKIA-key${++this.#count}`);
  }

  role(): Settings {
    return {
      role_arn: roleArn(`role${++this.#count}`),
      ...(this.random.oneIn(2) && { role_session_name: 'named@corp.com' }),
      ...(this.random.oneIn(3) && { external_id: 'id:1=2' }),
      ...(this.random.oneIn(4) && { duration_seconds: '1800' }),
    };
  }

  webIdentity(): Settings {
    const file = `token${++this.#count}`;
    this.setUp.files[file] = `web-${file}${this.random.pick(['', '\n'])}`;
    const folder = this.random.pick(['@HOME@', '@HOME@', '../home']);
    return { role_arn: roleArn(`web${this.#count}`), web_identity_token_file: `${folder}/${file}` };
  }

  process(): Settings {
    const program = this.random.pick(['"@HOME@/get keys"', '@HOME@/get-keys', '../home/get-keys']);
    // hashicorp/aws judges a disagreement, and it takes these for comments even in quotes.
    const usable = ARGUMENTS.filter((text) => !(this.setUp.disagreement && / [#;]/.test(text)));
    const words = [String(++this.#count), this.random.pick(usable), this.random.pick(usable)];
    return { credential_process: `sh ${program} ${words.join(' ')}` };
  }

  sso(): Settings {
    const number = ++this.#count;
    const role = { sso_account_id: `00001111${2220 + number}`, sso_role_name: 'Deploy' };
    const portal = { sso_start_url: `https://d-${number}.aws.test/start/#`, sso_region: 'us-east-1' };
    const session = this.random.pick(['', 'corp', 'corp', 'Acme Corp ', 'R&D.']).replace(/.$/, `$&${number}`);
    const digest = createHash('sha1')
      .update(session || portal.sso_start_url)
      .digest('hex');
    const isStale = session !== '' && this.random.oneIn(4);
    this.setUp.files[`.aws/sso/cache/${digest}.json`] = JSON.stringify({
      accessToken: isStale ? 'old' : `sso-token${number}`,
      expiresAt: isStale ? '2020-01-01T00:00:00Z' : '2100-01-01T00:00:00Z',
      ...{
        refreshToken: 'r',
        clientId: 'c',
        clientSecret: 's',
        registrationExpiresAt: '2100-01-01T00:00:00Z',
      },
    });
    if (session === '') return { ...portal, ...role };
    this.add('config', session, { ...portal, sso_registration_scopes: 'sso:account:access' }, 'sso-session');
    return { sso_session: session, ...role };
  }

  consoleLogin(): Settings {
    const [session, id] = [`arn:aws:iam::111122223333:user/u${++this.#count}`, `ASIA-login${this.#count}`];
    const { aws_secret_access_key: secretAccessKey, aws_session_token: sessionToken } = keys(id);
    const lifetime = { accountId: '111122223333', expiresAt: '2100-01-01T00:00:00Z' };
    const digest = createHash('sha256').update(session).digest('hex');
    this.setUp.files[`.aws/login/cache/${digest}.json`] = JSON.stringify({
      accessToken: { accessKeyId: id, secretAccessKey, sessionToken, ...lifetime },
      ...{ tokenType: 'aws_sigv4', refreshToken: 'r', idToken: 'i', clientId: 'c', dpopKey: 'k' },
    });
    return { login_session: session };
  }

  container(): void {
    this.setUp.env.AWS_CONTAINER_CREDENTIALS_FULL_URI = '@URL@/container';
    this.setUp.env.AWS_CONTAINER_AUTHORIZATION_TOKEN = 'container-token';
  }

  /** Gives a profile one way to log in. */
  login(name: string, depth = 0): void {
    const inEither = (settings: Settings): void =>
      this.add(this.random.oneIn(6) ? 'credentials' : 'config', name, settings);
    const withKeys = (): void => this.add('credentials', name, this.keys());
    const withSource = (): void => {
      if (depth > 1) return withKeys();
      const parent = this.newName();
      inEither({ ...this.role(), source_profile: parent });
      this.login(parent, depth + 1);
    };
    this.random.pick([
      withKeys,
      withKeys,
      withSource,
      withSource,
      () => this.add('config', name, this.keys()),
      () => {
        this.add('config', name, this.lastingKeys());
        withKeys();
      },
      () => inEither(this.process()),
      () => inEither(this.process()),
      () => this.add('config', name, this.sso()),
      () => this.add('config', name, this.sso()),
      () => inEither(this.webIdentity()),
      () => this.add('config', name, this.consoleLogin()),
      () => {
        this.container();
        inEither({ ...this.role(), credential_source: 'EcsContainer' });
      },
    ])();
  }
}

type Recipe = (builder: Builder, name: string) => void;

/** By their rows in the manual. */
export const DISAGREEMENTS: Readonly<Record<string, Recipe>> = {
  'A profile has keys, and also SSO or a web identity': (b, name) => {
    b.add('credentials', name, b.lastingKeys());
    b.add('config', name, b.random.oneIn(2) ? b.sso() : b.webIdentity());
  },
  'A profile has keys, a role and a `credential_source`': (b, name) => {
    b.container();
    b.add('config', name, { ...b.lastingKeys(), ...b.role(), credential_source: 'EcsContainer' });
  },
  'A profile has keys in the config file, and a `credential_process`': (b, name) =>
    b.add('config', name, { ...b.lastingKeys(), ...b.process() }),
  'A `source_profile` has both keys and a role': (b, name) => {
    const parent = b.newName();
    b.add('config', name, { ...b.role(), source_profile: parent });
    b.add('config', parent, { ...b.role(), source_profile: parent });
    b.add('credentials', parent, b.lastingKeys());
  },
  '`AWS_WEB_IDENTITY_TOKEN_FILE` is set, and the profile has a role': (b, name) => {
    const { role_arn = '', web_identity_token_file = '' } = b.webIdentity();
    Object.assign(b.setUp.env, asVariables({ aws_role_arn: role_arn }));
    b.setUp.env.AWS_WEB_IDENTITY_TOKEN_FILE = web_identity_token_file;
    b.add('config', name, { ...b.role(), source_profile: name });
    b.add('credentials', name, b.lastingKeys());
  },
  '`AWS_ACCESS_KEY` and `AWS_SECRET_KEY` are set': (b, name) => {
    Object.assign(b.setUp.env, { AWS_ACCESS_KEY: 'AKIA-short', AWS_SECRET_KEY: secretOf('AKIA-short') });
    b.login(name);
  },
  '`[profile default]` comes before `[default]`': (b) => {
    const [first, second] = [b.process(), b.process()];
    b.setUp.sections.push(
      { file: 'config', kind: 'plain', name: 'profile default', settings: first },
      { file: 'config', kind: 'plain', name: 'default', settings: second },
    );
  },
  'A `credential_process` has `$NAME`, `~` or a comment': (b, name) => {
    const ending = b.random.pick(['$AWS_EC2_METADATA_DISABLED', '# for work', '; for work']);
    b.add('config', name, { credential_process: `sh @HOME@/get-keys ${ending}` });
  },
  '`[DEFAULT]` has a role, and the profile has keys': (b, name) => {
    b.add('config', 'DEFAULT', { ...b.role(), source_profile: name }, 'plain');
    b.add('config', name, b.lastingKeys());
  },
};

/** What the AWS CLI and hashicorp/aws read alike, or at most one of them reads. */
const ODDITIES: readonly Recipe[] = [
  (b, name) => {
    b.add('config', name, { ...b.role(), source_profile: name });
    b.add('credentials', name, b.keys());
  },
  (b, name) => b.add('credentials', name, { ...b.keys(), ...b.process() }),
  (b, name) => b.add('config', name, { ...b.sso(), ...b.process() }),
  (b, name) => b.add('config', name, { ...b.keys(), source_profile: 'gone' }),
  (b, name) => b.add('config', name, { ...b.keys(), ...b.sso(), source_profile: 'gone' }),
  (b, name) => b.add('config', name, { ...b.keys(), ...b.process(), credential_source: 'Environment' }),
  (b, name) => b.add('config', name, { ...b.lastingKeys(), ...b.role() }),
  (b, name) => b.add('config', name, { ...b.role(), source_profile: name }),
  (b, name) => b.add('config', name, { ...b.role(), source_profile: 'gone' }),
  (b, name) => b.add('credentials', name, { aws_access_key_id: 'AKIA-half' }),
  (b, name) => {
    const parent = b.newName();
    const beside = b.random.pick([b.process(), b.sso(), b.webIdentity(), b.keys()]);
    b.add('config', name, { ...b.role(), source_profile: parent, ...beside });
    b.login(parent, 2);
  },
  (b, name) => {
    const parent = b.newName();
    b.container();
    b.add('config', name, { ...b.role(), source_profile: parent });
    b.add('config', parent, { output: 'json' });
  },
  (b, name) => {
    const parent = b.newName();
    b.add('config', 'DEFAULT', { source_profile: parent }, 'plain');
    b.add('config', name, b.role());
    b.add('credentials', parent, b.keys());
  },
  (b, name) => {
    b.add('config', name, { output: 'json' });
    if (b.random.oneIn(2)) b.container();
    b.setUp.env.AWS_EC2_METADATA_DISABLED = b.random.pick(['false', 'false', 'true']);
  },
  (b, name) => {
    b.setUp.env.AWS_EC2_METADATA_DISABLED = 'false';
    b.add('config', name, { ...b.role(), credential_source: 'Ec2InstanceMetadata' });
  },
  (b, name) => {
    Object.assign(b.setUp.env, asVariables(b.keys()));
    b.add('config', name, { ...b.role(), credential_source: 'Environment' });
  },
  (b, name) => {
    Object.assign(b.setUp.env, asVariables(b.keys()));
    b.login(name);
  },
  (b, name) => {
    const unset = ['AWS_ACCESS_KEY_ID', 'AWS_SESSION_TOKEN', 'AWS_ROLE_ARN', 'AWS_ENDPOINT_URL'];
    b.setUp.env[b.random.pick(unset)] = '';
    b.login(name);
  },
  (b, name) => {
    // Each header is written as the other file would have it.
    b.add('credentials', `profile ${name}`, b.keys(), 'plain');
    if (name !== 'default') b.add('config', name, b.webIdentity(), 'plain');
    b.login(name);
  },
  (b, name) => {
    const other = b.newName();
    b.setUp.env.AWS_DEFAULT_PROFILE = other;
    for (const one of [name, other]) b.login(one);
  },
  (b, name) => {
    b.setUp.env.AWS_SHARED_CREDENTIALS_FILE = b.random.pick(['/dev/null', '@HOME@/none']);
    b.add('credentials', name, b.keys());
    b.add('config', name, b.process());
  },
  (b, name) => {
    b.add('config', name, {
      ...b.role(),
      source_profile: name,
      mfa_serial: 'arn:aws:iam::111122223333:mfa/me',
    });
    b.add('credentials', name, b.keys());
  },
  (b, name) => {
    // Only the AWS CLI reads a name in quotes, so its order of sources holds.
    b.add('config', name, { ...b.role(), source_profile: 'my base' });
    const beside = b.random.pick([b.process(), b.sso(), { ...b.role(), source_profile: 'my base' }]);
    b.add('config', 'my base', { ...b.lastingKeys(), ...beside });
  },
  (b, name) => b.add('config', name, { ...b.keys(), mfa_serial: 'arn:aws:iam::111122223333:mfa/me' }),
];

function addServer(builder: Builder, name: string): void {
  const { random, setUp } = builder;
  const inProfile = (settings: Settings): void => builder.add('config', name, settings);
  const anywhere = (setting: string, value: string): void => {
    if (random.oneIn(2)) inProfile({ [setting]: value });
    else setUp.env[`AWS_${setting.toUpperCase()}`] = value;
  };
  const region = random.pick(random.oneIn(4) ? FAR_REGIONS : REGIONS);
  random.pick([
    () => inProfile({ region }),
    () => inProfile({ region }),
    () => builder.add('credentials', name, { region }),
    () => {
      inProfile({ output: 'json' });
      builder.add('config', 'DEFAULT', { region }, 'plain');
    },
    () => {
      inProfile({ region: 'ap-south-1' });
      if (random.oneIn(3)) setUp.env.AWS_DEFAULT_REGION = 'eu-north-1';
      setUp.env[random.pick(['AWS_REGION', 'AWS_DEFAULT_REGION'])] = region;
    },
  ])();
  if (random.oneIn(5)) {
    const url = (host: string): string => `https://${host}.aws.test${random.pick(['', '/', ':8443'])}`;
    if (random.oneIn(2)) anywhere('endpoint_url', url('all'));
    if (random.oneIn(3)) setUp.env[`AWS_ENDPOINT_URL_${random.pick(['SSM', 'STS', 'SSO'])}`] = url('one');
    if (random.oneIn(4)) anywhere('ignore_configured_endpoint_urls', random.pick(['true', 'false']));
    if (random.oneIn(3)) return;
    const services = random.pick(['local', 'my endpoints']);
    const nested = ['ssm', 'sts', 'sso', 'sso_oidc']
      .filter(() => !random.oneIn(3))
      .map((service) => [service, `\nendpoint_url = ${url(service.replace('_', '-'))}`] as const);
    inProfile({ services });
    builder.add(
      'config',
      services,
      { s3: '\naddressing_style = path', ...Object.fromEntries(nested) },
      'services',
    );
    return;
  }
  for (const setting of ['use_fips_endpoint', 'use_dualstack_endpoint']) {
    if (random.oneIn(FAR_REGIONS.includes(region) ? 2 : 8))
      anywhere(setting, random.pick(['true', 'true', 'True', 'false']));
  }
}

export function generateSetUp(random: Random): SetUp {
  const builder = new Builder(random);
  const { setUp } = builder;
  setUp.disagreement = random.oneIn(25) ? random.pick(Object.keys(DISAGREEMENTS)) : undefined;
  const recipe = DISAGREEMENTS[setUp.disagreement ?? ''] ?? (random.oneIn(5) && random.pick(ODDITIES));
  const isDefault = random.oneIn(5) || setUp.disagreement?.includes('[default]') === true;
  // hashicorp/aws can judge only a profile that it finds.
  const name = isDefault ? 'default' : setUp.disagreement ? 'work' : builder.newName();
  if (recipe) recipe(builder, name);
  else builder.login(name);

  if (setUp.disagreement) setUp.env.AWS_REGION = 'eu-west-1';
  else addServer(builder, name);
  if (!isDefault) {
    const way = setUp.disagreement
      ? 'AWS_PROFILE'
      : random.pick(['AWS_PROFILE', 'AWS_DEFAULT_PROFILE', '', '']);
    if (way) setUp.env[way] = name;
    else setUp.profile = name;
  }
  // Whoever misreads a header signs as one of these.
  for (const other of [builder.newName(), isDefault ? builder.newName() : 'default']) {
    builder.add('credentials', other, builder.lastingKeys());
    builder.add('config', other, { region: 'eu-north-1', ...(random.oneIn(2) && builder.webIdentity()) });
  }
  return setUp;
}
