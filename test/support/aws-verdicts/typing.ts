// The text of AWS's files, as people type it and as tools write it.
import type { Random } from '../../../scripts/soak/random.ts';
import type { Section, SetUp } from './set-ups.ts';

/** A header, and then the lines below it. */
type Lines = string[];
type Habit = (lines: Lines, random: Random) => Lines;

/** As `aws configure` quotes a name in the config file. */
function quoted(name: string): string {
  return /[\s']/.test(name) ? `'${name.replaceAll("'", `'"'"'`)}'` : name;
}

function linesOf({ file, kind, name, settings }: Section): Lines {
  const isBare = kind === 'plain' || file === 'credentials' || (kind === 'profile' && name === 'default');
  return [
    isBare ? `[${name}]` : `[${kind} ${quoted(name)}]`,
    ...Object.entries(settings).map(([key, value]) => `${key} = ${value}`.replace(' \n', '\n  ')),
  ];
}

function ofHeader(change: (header: string, random: Random) => string): Habit {
  return ([header = '', ...rest], random) => [change(header, random), ...rest];
}

function ofSettings(change: (line: string, random: Random) => string): Habit {
  return ([header = '', ...rest], random) => [header, ...rest.map((line) => change(line, random))];
}

function inserting(...texts: string[]): Habit {
  return (lines, random) => lines.toSpliced(1 + random.below(lines.length), 0, random.pick(texts));
}

function indented(by: string): Habit {
  return ofSettings((line) => line.replace(/^/gm, by));
}

const isCommand = (line: string): boolean => /^\s*credential_process/i.test(line);

/** What the AWS CLI reads as it is meant. */
const HABITS: readonly Habit[] = [
  ofHeader((header, random) => header + random.pick(['#live', ' # work', ';old', ' (old account)', ' \t'])),
  ofHeader((header, random) => header + random.pick([' - do not use', ' region = us-east-1', '\u00a0'])),
  ofHeader((header) => header.replace(/^\[(profile|sso-session|services) ([\w.-]+)\]/, '[$1 "$2"]')),
  ofHeader((header, random) => header.replace(/^\[profile /, random.pick(['[profile  ', '[profile\t']))),
  ofHeader((header) => header.replace(/^\[profile '([\w ]+)'/, '[profile "$1"')),
  ofSettings((line, random) => line.replace(/^(\w+) = /, `$1${random.pick([': ', ':', ' : '])}`)),
  ofSettings((line, random) => line.replace(/^(\w+) = /, `$1${random.pick(['=', '\t=\t', '   = '])}`)),
  ofSettings((line) => line.replace(/^\w+(?= = )/, (name) => name.toUpperCase())),
  ofSettings((line, random) => line + random.pick(['', ' ', '\t', '\n', '\n  \n'])),
  ofSettings((line, random) =>
    isCommand(line) ? line.replace(/ (?=--|url=|\d )/g, random.pick(['\n      ', '\n\t\t\t\t\t'])) : line,
  ),
  indented('  '),
  indented('\t'),
  (lines, random) => indented('    ')(inserting('cli_pager =')(lines, random), random),
  inserting('# région: à Paris', '; aws_access_key_id = AKIA-old', '#[old]', '  # indented', ''),
  inserting(
    'cli_pager=',
    'x_principal_arn = arn:aws:sts::1:assumed-role/a/b',
    'expiration = 2030-01-01 00:00',
  ),
  inserting(
    'sso_registration_scopes = sso:account:access',
    'granted_sso_region = us-east-1',
    'note = 100% [ok]',
  ),
  inserting(
    'sts_regional_endpoints = legacy',
    'note = ask\n        the owner',
    'note = see\n        [wiki] first',
  ),
  inserting('s3 =\n      region = us-east-1\n      endpoint_url = https://s3.aws.test'),
];

/** What the AWS CLI refuses or passes over, and hashicorp/aws mostly reads. */
const SLIPS: readonly Habit[] = [
  ofHeader((header) => header.replace(/^\[(.*?)\]/, '[ $1 ]')),
  ofHeader((header) => header.replace(/^\[profile '([\w ]+)'/, '[profile $1')),
  ofHeader((header) => `${header} # not [prod]`),
  ofHeader((header, random) => (random.oneIn(3) ? header.replace(random.pick(['[', ']']), '') : header)),
  ofHeader((header) => `  ${header}`),
  ofSettings((line, random) => (isCommand(line) ? line : line + random.pick(['', ' # rotated', '\t; old']))),
  ofSettings((line) => line.replace(/^(aws_\w+|role_arn|region) = (\S+)$/, '$1 = "$2"')),
  ofSettings((line, random) => (random.oneIn(3) ? line.replace(/^/gm, ' ') : line)),
  (lines) => [...lines, ...lines.slice(1, 2)],
  (lines) => [...lines.slice(0, 2), ...lines.slice(0, 1), ...lines.slice(2)],
  (lines) => [...lines, `${lines[0]} (old account)`, 'role_arn = arn:aws:iam::111122223333:role/old'],
  inserting('// from the wiki', 'rotate these in May'),
];

const ENCODINGS: readonly ((text: string) => string)[] = [
  (text) => text.replaceAll('\n', '\r\n'),
  (text) => text.replaceAll('\n', '\r\n'),
  (text) => text.trimEnd(),
  (text) => `# Managed by a tool\n\n${text}`,
  (text) => text.replaceAll('\n', '\r'),
  (text) => `\uFEFF${text}`,
];

/** What a client is run on. */
export type Typed = Pick<SetUp, 'files' | 'env' | 'profile'>;

function withFiles(setUp: SetUp, textOf: (sections: Lines[]) => string): Typed {
  const files = (['config', 'credentials'] as const).map((name) => {
    const sections = setUp.sections.filter(({ file }) => file === name);
    return [`.aws/${name}`, textOf(sections.map(linesOf))] as const;
  });
  return { files: { ...setUp.files, ...Object.fromEntries(files) }, env: setUp.env, profile: setUp.profile };
}

const joined = (sections: Lines[]): string => sections.map((lines) => `${lines.join('\n')}\n`).join('');

export function typedPlainly(setUp: SetUp): Typed {
  return withFiles(setUp, joined);
}

export function typedByHand(setUp: SetUp, random: Random): Typed {
  const slips = random.oneIn(6) ? [random.pick(SLIPS)] : [];
  const habits = [...Array.from({ length: 1 + random.below(3) }, () => random.pick(HABITS)), ...slips];
  const typed = withFiles(setUp, (sections) => {
    const text = joined(
      sections.map((plain) =>
        habits.reduce((lines, habit) => (random.oneIn(4) ? lines : habit(lines, random)), plain),
      ),
    );
    return random.oneIn(6) ? random.pick(ENCODINGS)(text) : text;
  });
  if (!random.oneIn(10)) return typed;
  const { '.aws/config': config = '', ...files } = typed.files;
  const folder = random.pick(['@HOME@', '~', '$HOME', '${HOME}', '../home']);
  const env = { ...typed.env, AWS_CONFIG_FILE: `${folder}/my config` };
  return { ...typed, env, files: { ...files, 'my config': config } };
}
