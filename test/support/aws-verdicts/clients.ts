// Runs one client on one set-up, against a stand-in of its own, and reads from its record what the client did.
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { awsCli } from '../../../scripts/tools/aws.ts';
import { type AwsCall, INSTANCE, startAws } from '../aws.ts';
import { Child, type Result } from '../child.ts';
import { cleanUp, pendingCleanups } from '../cleanup.ts';
import { jumphost } from '../command-line.ts';
import { attributes } from '../hcl.ts';
import { writeFiles } from '../machine.ts';
import { createWorkspace, type Workspace } from '../workspace.ts';
import type { Typed } from './typing.ts';

export interface Verdict {
  /** The key or login, and then each role. Absent if no call was signed correctly. */
  signer?: string;
  /** The hosts that were called for that, with the regions that were signed for. */
  servers?: string;
  output: string;
}

interface Client {
  /** The call whose signature counts. */
  action: string;
  run(workspace: Workspace, profile: string | undefined): Promise<Result>;
}

const CLIENTS = {
  'AWS CLI': {
    action: 'ssm:ResumeSession',
    async run({ root, env }, profile) {
      const args = ['ssm', 'resume-session', '--session-id', 'x', ...(profile ? ['--profile', profile] : [])];
      // With no terminal and no input, a question for an MFA code fails at once.
      const cli = new Child([(await awsCli()).file, ...args], { cwd: root, env, detached: true });
      cli.process.stdin.end();
      return cli.finished;
    },
  },
  'hashicorp/aws': {
    action: 'sts:GetCallerIdentity',
    async run(workspace, profile) {
      const settings = attributes({ profile, skip_region_validation: true, max_retries: 1 });
      await workspace.write(`provider "aws" {\n${settings}\n}\ndata "aws_partition" "this" {}`);
      // Collecting the garbage of its schema takes a quarter of the time.
      return workspace.run(['plan'], { env: { GOGC: 'off', GOMEMLIMIT: '1GiB' } });
    },
  },
  jumphost: {
    action: 'ssm:StartSession',
    run(workspace, profile) {
      const options = ['--aws-ssm-instance-id', INSTANCE, ...(profile ? ['--aws-ssm-profile', profile] : [])];
      return jumphost(workspace, ['check', '--type', 'ssm', ...options, 'localhost:5432']);
    },
  },
} satisfies Record<string, Client>;

export type ClientName = keyof typeof CLIENTS;

/** The calls that led to a call's key, and then that call. */
function lineageOf(call: AwsCall, calls: readonly AwsCall[]): AwsCall[] {
  const issuer = calls.find(({ Issued }) => Issued !== '' && Issued === call.Key);
  return [...(issuer ? lineageOf(issuer, calls) : []), call];
}

/** Each client has its own default for a session's name and length. */
function grantOf({ Params }: AwsCall): unknown[] {
  const { RoleArn, ExternalId, WebIdentityToken, Account, Role, Token } = Params;
  const name = String(Params.RoleSessionName).startsWith('named') && Params.RoleSessionName;
  const seconds = Params.DurationSeconds === '1800' && Params.DurationSeconds;
  return [RoleArn, name, seconds, ExternalId, WebIdentityToken, Account, Role, Token].filter(Boolean);
}

function verdictOf(action: string, calls: readonly AwsCall[], output: string): Verdict {
  // The stand-in denies SSM's calls, but only once it has checked the signature.
  const call = calls.findLast(({ Action, Error }) => Action === action && /^(AccessDenied|$)/.test(Error));
  if (!call) return { output };
  const lineage = lineageOf(call, calls);
  const firstKey = lineage[0]?.Key.replace(/^(ASIA-\w+)-\d+$/, '$1');
  const refreshes = calls.filter(({ Action }) => Action === '/token').slice(0, 1);
  return {
    signer: JSON.stringify([firstKey, ...lineage.slice(0, -1).map(grantOf)]),
    servers: [...refreshes, ...lineage].map(({ Host, Region }) => `${Host} ${Region}`.trim()).join(', '),
    output: '',
  };
}

async function run(name: ClientName, typed: Typed): Promise<Verdict> {
  const earlier = pendingCleanups();
  try {
    const aws = await startAws({ Allowed: ['sts:AssumeRole'] });
    // Through the proxy, every name leads to the stand-in.
    const env = {
      HTTPS_PROXY: aws.url,
      AWS_CA_BUNDLE: aws.caFile,
      AWS_EC2_METADATA_SERVICE_ENDPOINT: aws.url,
    };
    const workspace = await createWorkspace({}, { providers: name === 'hashicorp/aws' ? ['aws'] : [], env });
    const text = JSON.stringify(typed).replaceAll('@HOME@', workspace.home).replaceAll('@URL@', aws.url);
    const placed = JSON.parse(text) as Typed;
    writeFiles(workspace.home, placed.files);
    Object.assign(workspace.env, { LANG: 'C.UTF-8' }, placed.env);
    const result = await CLIENTS[name].run(workspace, typed.profile);
    return verdictOf(CLIENTS[name].action, (await aws.state()).Calls, result.text);
  } finally {
    await cleanUp(earlier);
  }
}

/** The vendors' clients are slow to start, so their verdicts are kept in `cacheFolder` if there is one. */
export async function verdictBy(name: ClientName, typed: Typed, cacheFolder?: string): Promise<Verdict> {
  if (name === 'jumphost' || cacheFolder === undefined) return run(name, typed);
  const file = createHash('sha256')
    .update(JSON.stringify([name, typed]))
    .digest('hex');
  if (!existsSync(join(cacheFolder, file)))
    writeFiles(cacheFolder, { [file]: JSON.stringify(await run(name, typed)) });
  return JSON.parse(readFileSync(join(cacheFolder, file), 'utf8')) as Verdict;
}
