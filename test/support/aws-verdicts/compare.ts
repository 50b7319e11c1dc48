// Judges what the provider does with an AWS set-up by what the AWS CLI and hashicorp/aws do with it.
import { Random } from '../../../scripts/soak/random.ts';
import { type ClientName, type Verdict, verdictBy } from './clients.ts';
import { generateSetUp } from './set-ups.ts';
import { type Typed, typedByHand, typedPlainly } from './typing.ts';

export interface Case {
  label: string;
  typed: Typed;
  /** The same set-up, as `aws configure` would write it. */
  plain: Typed;
  disagreement?: string;
}

export type Outcome =
  | 'same as the AWS CLI'
  | 'same as hashicorp/aws, where the AWS CLI signs otherwise'
  | 'same as hashicorp/aws, where the AWS CLI fails'
  | 'same as the plainly typed files, where the AWS CLI fails'
  | 'same as the plainly typed files, where the AWS CLI misses an indented line and hashicorp/aws fails'
  | 'same signer, where the AWS CLI lacks the endpoint'
  | 'both refuse'
  | 'refused alone, naming the line'
  | 'FAULT: both succeed and differ'
  | 'FAULT: signs as no other client does'
  | 'FAULT: refused without naming the line'
  | 'FAULT: a raw error';

export interface Comparison {
  counts: Partial<Record<Outcome, number>>;
  /** Each with the files and the verdicts. */
  faults: string[];
}

export function generateCase(seed: number, index: number): Case {
  const label = `${seed}/${index}`;
  const random = new Random(label);
  const setUp = generateSetUp(random);
  const plain = typedPlainly(setUp);
  const { disagreement } = setUp;
  // A disagreement is about meaning, and hashicorp/aws passes over many lines that the AWS CLI reads.
  return { label, plain, typed: disagreement ? plain : typedByHand(setUp, random), disagreement };
}

/** A setting with a value, and below it a setting or a header that is indented further. */
const INDENTED_FURTHER = /^([ \t]*)\w+\s?[=:] *\S.*\s*^\1[ \t]+(\[|\w+\s*[=:])/m;

type Ask = (client: ClientName, typed: Typed) => Promise<Verdict>;

async function judge({ typed, plain, disagreement }: Case, ask: Ask): Promise<Outcome> {
  const [cli, ours] = [await ask('AWS CLI', typed), await ask('jumphost', typed)];
  const isSame = ({ signer, servers }: Verdict): boolean =>
    signer === ours.signer && servers === ours.servers;
  const signsAsHashicorp = async (files: Typed): Promise<boolean> =>
    (await ask('hashicorp/aws', files)).signer === ours.signer;

  if (ours.signer === undefined) {
    if (/Internal error|TypeError|Cannot read prop/.test(ours.output)) return 'FAULT: a raw error';
    if (/\bline \d+ of /i.test(ours.output))
      return cli.signer ? 'refused alone, naming the line' : 'both refuse';
    // Where a profile has no login, hashicorp/aws finds one only by missing the next profile's header.
    const worksInHashicorp = async (): Promise<boolean> =>
      (await ask('hashicorp/aws', typed)).signer !== undefined &&
      !(await ask('AWS CLI', plain)).output.includes('(NoCredentials)');
    return cli.signer !== undefined || (await worksInHashicorp())
      ? 'FAULT: refused without naming the line'
      : 'both refuse';
  }
  // In a disagreement the AWS CLI is the judge only if hashicorp/aws fails.
  if (isSame(cli) && (!disagreement || !(await ask('hashicorp/aws', typed)).signer))
    return 'same as the AWS CLI';
  if (cli.signer === undefined) {
    const meant = await ask('AWS CLI', plain);
    if (isSame(meant)) return 'same as the plainly typed files, where the AWS CLI fails';
    // An older table in the AWS CLI refuses some endpoints that its rules have. verdicts.test.ts checks those.
    if (meant.output.includes('Unable to construct a modeled endpoint')) {
      const env = { ...plain.env, AWS_USE_FIPS_ENDPOINT: 'false', AWS_USE_DUALSTACK_ENDPOINT: 'false' };
      if ((await ask('AWS CLI', { ...plain, env })).signer === ours.signer)
        return 'same signer, where the AWS CLI lacks the endpoint';
    }
    // hashicorp/aws takes no region from [DEFAULT].
    const inRegion = { ...plain, env: { AWS_REGION: 'eu-west-1', ...plain.env } };
    return (await signsAsHashicorp(typed)) ||
      (await signsAsHashicorp(plain)) ||
      (await signsAsHashicorp(inRegion))
      ? 'same as hashicorp/aws, where the AWS CLI fails'
      : 'FAULT: signs as no other client does';
  }
  // Also where the AWS CLI passes over a line, such as one that is indented further than the line above.
  const isMisread = async (): Promise<boolean> => isSame(await ask('AWS CLI', plain));
  if ((disagreement !== undefined || (await isMisread())) && (await signsAsHashicorp(typed)))
    return isSame(cli) ? 'same as the AWS CLI' : 'same as hashicorp/aws, where the AWS CLI signs otherwise';
  const isIndented = Object.values(typed.files).some((text) => INDENTED_FURTHER.test(text));
  return isIndented && (await isMisread()) && (await ask('hashicorp/aws', typed)).signer === undefined
    ? 'same as the plainly typed files, where the AWS CLI misses an indented line and hashicorp/aws fails'
    : 'FAULT: both succeed and differ';
}

export async function compareAwsVerdicts(cases: readonly Case[], cacheFolder?: string): Promise<Comparison> {
  const { counts, faults }: Comparison = { counts: {}, faults: [] };
  for (const one of cases) {
    const said: string[] = [];
    const outcome = await judge(one, async (client, typed) => {
      const verdict = await verdictBy(client, typed, cacheFolder);
      said.push(`${client}${typed === one.typed ? '' : ', typed plainly'}: ${JSON.stringify(verdict)}`);
      return verdict;
    });
    counts[outcome] = (counts[outcome] ?? 0) + 1;
    if (!outcome.startsWith('FAULT')) continue;
    const { files, env, profile } = one.typed;
    const texts = Object.entries(files).filter(([name]) => /config|credentials/.test(name));
    const inputs = [JSON.stringify({ profile, env }), ...texts.map(([name, text]) => `--- ${name}\n${text}`)];
    faults.push([`Case ${one.label}. ${outcome}`, ...said, ...inputs].join('\n'));
  }
  return { counts, faults };
}
