// The syntax of AWS's config and credentials files. The AWS CLI and hashicorp/aws each pass over some lines that
// the other reads, and then sign as someone else. This reads every line that either of them reads.
import { existsSync } from 'node:fs';
import { LIMITS } from '../../model/limits.ts';
import { type JumphostError, messageOf } from '../../model/problem.ts';
import { readTextFile } from '../../system/text-file.ts';
import { noCredentials } from './problems.ts';

const NAMES = [
  'aws_access_key_id',
  'aws_secret_access_key',
  'aws_security_token',
  'aws_session_token',
  'ca_bundle',
  'credential_process',
  'credential_source',
  'duration_seconds',
  'ec2_metadata_service_endpoint',
  'ec2_metadata_service_endpoint_mode',
  'ec2_metadata_v1_disabled',
  'endpoint_url',
  'external_id',
  'ignore_configured_endpoint_urls',
  'login_session',
  'mfa_serial',
  'region',
  'role_arn',
  'role_session_name',
  'services',
  'source_profile',
  'sso_account_id',
  'sso_region',
  'sso_role_name',
  'sso_session',
  'sso_start_url',
  'use_dualstack_endpoint',
  'use_fips_endpoint',
  'web_identity_token_file',
] as const;

/** The settings that the provider uses. One that is nested is named like `ssm.endpoint_url`. */
export type SettingName = (typeof NAMES)[number] | `${string}.endpoint_url`;

export interface ProfileSetting {
  readonly name: string;
  readonly file: string;
  readonly line: number;
  readonly indent: number;
  /** Its header is in a form that hashicorp/aws does not read. */
  readonly isOnlyForCli: boolean;
  readonly isNested?: boolean;
  /** The value as typed, and the lines in which it goes on. */
  readonly lines: string[];
}

export type Settings = Map<string, ProfileSetting>;

const USED = new Set<string | undefined>(NAMES);
/** The name, and any text between it and a comment. */
const HEADER = /^\[(.*?)\]([^\]#;]*)(?:[#;]|$)/;
const DAMAGED_HEADER = /^\[|\]$|^profile\s|^\w[\w.@-]*$/;

export function describeSettingLine({ file, line }: Pick<ProfileSetting, 'file' | 'line'>): string {
  return `line ${line} of ${file}`;
}

/** The sections by their headers. A header or a setting that is repeated adds to the earlier one, or replaces it. */
export function readSharedFile(file: string): Map<string, Settings> {
  const sections = new Map<string, Settings>();
  let section: Settings | undefined;
  let last: ProfileSetting | undefined;
  let isOnlyForCli = false;
  for (const [index, line] of readLines(file).entries()) {
    const text = line.trim();
    if (/^([#;]|$)/.test(text)) continue;
    const indent = line.search(/\S/);
    const above = last && indent > last.indent ? last : undefined;
    const [, header, after = ''] = HEADER.exec(text) ?? [];
    const [start = '', written] = /^([^[=:][^=:]*)[=:]/.exec(text) ?? [];
    const name = written?.trimEnd().toLowerCase();

    if (header !== undefined) {
      // hashicorp/aws passes over such a header, and in these places the AWS CLI takes it for none either.
      if (after.trim() !== '' && (above ?? sections.has(header.trim()))) {
        throw noCredentials(
          `The header in ${describeSettingLine({ file, line: index + 1 })} has text after it, and ${above ? 'is indented' : 'repeats an earlier one'}.`,
          'Remove that text, or put "#" before the line and before any settings that belong to it.',
        );
      }
      section = sections.get(header.trim()) ?? new Map<string, ProfileSetting>();
      sections.set(header.trim(), section);
      last = undefined;
      isOnlyForCli = after.trim() !== '' || /[#;]/.test(header);
    } else if (above && continues(above, text, name)) {
      above.lines.push(text);
    } else if (name !== undefined) {
      const setting = {
        name,
        file,
        line: index + 1,
        indent,
        isOnlyForCli,
        lines: [text.slice(start.length)],
      };
      if (above && isEmpty(above)) {
        if (name === 'endpoint_url') section?.set(`${above.name}.${name}`, setting);
        // A profile whose only key is nested would sign with whatever comes next.
        if (name === 'aws_access_key_id' && !section?.has(name))
          section?.set(name, { ...setting, isNested: true });
      } else {
        if (USED.has(name)) section?.set(name, setting);
        last = setting;
      }
    } else if (!text.startsWith('//') && DAMAGED_HEADER.test(text)) {
      // Going on would give the settings below it to the profile above it.
      throw noCredentials(
        `There is neither a header nor a setting in ${describeSettingLine({ file, line: index + 1 })}.`,
        'Write a header in brackets, a setting as "name = value", and a comment after "#".',
      );
    }
  }
  return sections;
}

function isEmpty({ lines: [first = ''] }: ProfileSetting): boolean {
  return /^(\s*$|\s+[#;])/.test(first.slice(0, 200));
}

/** Whether a line that is indented further than `above` is more of its value. `name` is what the line would set. */
function continues(above: ProfileSetting, text: string, name: string | undefined): boolean {
  if (above.name !== 'credential_process')
    return name === undefined || (USED.has(above.name) && isEmpty(above) && !USED.has(name));
  return above.lines.at(-1)?.endsWith('\\') === true || !(USED.has(name) || /^\w+(\s+=|:\s)/.test(text));
}

/** A file that is there and cannot be read is an error: going on without it could pick another account. */
function readLines(file: string): string[] {
  const unreadable = (reason: string): JumphostError =>
    noCredentials(`${file} cannot be read: ${reason}.`, 'Mend the file, or name another.');
  let text;
  try {
    text = readTextFile(file, LIMITS.awsFileBytes);
  } catch (error) {
    // A container's user often may not look into HOME at all, and AWS's clients then go on.
    if (!existsSync(file)) return [];
    throw unreadable(messageOf(error));
  }
  const lines = text.split(/\r\n?|\n/, LIMITS.awsFileLines + 1);
  if (lines.length > LIMITS.awsFileLines)
    throw unreadable(`it is over the limit of ${LIMITS.awsFileLines} lines`);
  return lines;
}

/** Without comments, and without quotes around it. A command keeps what it has in quotes, and becomes one line. */
export function valueOf(setting: ProfileSetting): string {
  const { name, lines } = setting;
  const text = lines.join('\n');
  const refuse = (fault: string, remedy: string): never => {
    throw noCredentials(`The ${name} in ${describeSettingLine(setting)} ${fault}.`, remedy);
  };
  if (setting.isNested) refuse('is indented under a setting with no value', 'Indent it as that setting is.');
  if (text.length > LIMITS.awsValueChars)
    refuse(`is over the limit of ${LIMITS.awsValueChars} characters`, 'Correct it.');
  if (name === 'credential_process') {
    const parts = /(\\[^]|'[^']*'|"(?:\\[^]|[^"\\])*")|[ \t][#;].*|\n/g;
    return text.replace(parts, (_, quoted?: string) => quoted ?? ' ').trim();
  }
  if (lines.length > 1) refuse('goes on in an indented line', 'Write it in one line.');
  const [value = ''] = text.split(/[ \t][#;]/, 1);
  return value.trim().replace(/^(["'])(.*)\1$/, '$2');
}
