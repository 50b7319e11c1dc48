// What the sections of the config and credentials files are called, and how those of one name add up.
import { printable } from '../../system/printable.ts';
import { noCredentials } from './problems.ts';
import {
  describeSettingLine,
  readSharedFile,
  type SettingName,
  type Settings,
  valueOf,
} from './shared-file.ts';
import type { AwsAccess } from './spec.ts';

type Kind = 'profile' | 'sso-session' | 'services';

const PARTS_OF_A_KEY = [
  'aws_access_key_id',
  'aws_secret_access_key',
  'aws_session_token',
  'aws_security_token',
];
const LOGINS = ['aws_access_key_id', 'role_arn', 'credential_process', 'sso_account_id', 'login_session'];

/** A profile, an SSO session or a list of services, from all files. */
export class Section {
  readonly name: string;
  readonly #settings: Settings;

  constructor(name: string, settings: Settings = new Map()) {
    this.name = name;
    this.#settings = settings;
  }

  /** An empty value counts as none. */
  get(name: SettingName): string | undefined {
    const setting = this.#settings.get(name);
    return (setting && valueOf(setting)) || undefined;
  }

  fileOf(name: SettingName): string | undefined {
    return this.#settings.get(name)?.file;
  }

  isOnlyForCli(name: SettingName): boolean {
    return this.#settings.get(name)?.isOnlyForCli ?? false;
  }

  /** Such as `role_arn in line 3 of /home/me/.aws/config`, for messages. */
  describe(name: SettingName): string {
    const setting = this.#settings.get(name);
    return setting ? `${setting.name} in ${describeSettingLine(setting)}` : name;
  }
}

interface SharedFile {
  /** By kind and name, such as `profile dev`. */
  readonly sections: ReadonlyMap<string, Settings>;
  /** `[DEFAULT]`, which the AWS CLI adds to each section of its file. */
  readonly inherited?: Settings;
}

/** The shared files, as they were when this was made. */
export class Profiles {
  /** The profile in use, which need not exist if it is `default`. */
  readonly current: Section;
  readonly configFiles: readonly string[];
  readonly #files: readonly SharedFile[];

  constructor({ configFiles, credentialsFiles, profile, env }: AwsAccess) {
    this.configFiles = configFiles;
    this.#files = [...configFiles.map(readConfigFile), ...credentialsFiles.map(readCredentialsFile)];
    const name = profile ?? env.AWS_PROFILE ?? env.AWS_DEFAULT_PROFILE ?? 'default';
    const found = this.find('profile', name);
    if (!found && name !== 'default') {
      const origin = profile ? 'profile' : env.AWS_PROFILE ? 'AWS_PROFILE' : 'AWS_DEFAULT_PROFILE';
      const files = [...configFiles, ...credentialsFiles].join(' or ');
      throw noCredentials(
        `${origin} names the profile "${printable(name)}", which is not in ${files || 'any file, since there is no home folder'}.`,
        'Correct the name; `aws configure list-profiles` shows those that exist. ' +
          'A header is [profile NAME] in the config file, and [NAME] in the credentials file.',
      );
    }
    this.current = found ?? new Section(name);
  }

  find(kind: Kind, name: string): Section | undefined {
    const files = this.#files.filter(({ sections }) => sections.has(`${kind} ${name}`));
    if (files.length === 0) return undefined;
    const own = merged(files.map(({ sections }) => sections.get(`${kind} ${name}`)));
    const inherited = merged(files.map((file) => file.inherited));
    // hashicorp/aws inherits nothing, so a profile's own login must stay its login.
    if (LOGINS.some((login) => own.has(login))) for (const login of LOGINS) inherited.delete(login);
    return new Section(name, merged([inherited, own]));
  }
}

/** Later ones win. The parts of a key come from one place, so that no key goes with another's token. */
function merged(layers: readonly (Settings | undefined)[]): Settings {
  const all: Settings = new Map();
  for (const layer of layers) {
    if (layer?.has('aws_access_key_id')) for (const part of PARTS_OF_A_KEY) all.delete(part);
    const hasKey = all.has('aws_access_key_id');
    for (const [name, setting] of layer ?? []) {
      if (!(hasKey && PARTS_OF_A_KEY.includes(name))) all.set(name, setting);
    }
  }
  return all;
}

function readCredentialsFile(file: string): SharedFile {
  const byHeader = readSharedFile(file);
  const sections = new Map([...byHeader].map(([header, settings]) => [`profile ${header}`, settings]));
  return { sections, inherited: byHeader.get('DEFAULT') };
}

/** The AWS CLI takes a name's quotes away as a shell does. hashicorp/aws takes it as it stands, and that wins. */
function readConfigFile(file: string): SharedFile {
  const byHeader = readSharedFile(file);
  const sections = new Map<string, Settings>();
  const literal: [string, Settings][] = [];
  for (const [header, settings] of byHeader) {
    if (header === 'default') sections.set('profile default', settings);
    const [, kind, name] = /^(profile|sso-session|services)\S*\s+(.*)/.exec(header) ?? [];
    if (kind === undefined || name === undefined) continue;
    const unquoted = name.slice(0, 1024).replace(/'([^']*)'|"([^"]*)"|\\(.)/g, '$1$2$3');
    const forCli = [...settings].map(([key, setting]) => [key, { ...setting, isOnlyForCli: true }] as const);
    sections.set(`${kind} ${unquoted}`, new Map(forCli));
    literal.push([`${kind} ${name}`, settings]);
  }
  for (const [name, settings] of literal) sections.set(name, settings);
  return { sections, inherited: byHeader.get('DEFAULT') };
}
