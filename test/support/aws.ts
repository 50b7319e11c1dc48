import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/build/paths.ts';
import { awsStandInProgram } from '../../scripts/tools/aws.ts';
import { Child } from './child.ts';
import { scratchFolder } from './cleanup.ts';
import { attributes } from './hcl.ts';
import { waitFor } from './wait.ts';

export const INSTANCE = 'i-0123456789abcdef0';
export const REGION = 'eu-west-1';

export interface AwsInstance {
  Tags?: Record<string, string>;
  Stopped?: boolean;
  /** Its agent has not registered yet. */
  Booting?: boolean;
  Subnet?: string;
  /** Default `vpc-1`, which has the endpoints. */
  Vpc?: string;
  /** Names that only this instance resolves, to loopback. */
  Hosts?: string[];
  /** Its own ports, such as 22, by the ports that really listen. */
  Ports?: Record<number, number>;
  /** The file that pushed keys are written to. */
  AuthorizedKeys?: string;
}

/** Each `...Every` is a count of messages, and 0 turns it off. */
export interface AwsSettings {
  Instances?: Record<string, AwsInstance>;
  Endpoints?: { Id: string; Subnet: string; DnsName: string }[];
  /** Documents of the account's own. `Host` and `Port` are fixed; what is left out is a parameter. */
  Documents?: Record<string, { Host?: string; Port?: string; Shell?: boolean }>;
  /** The IAM actions that callers have. Null allows all. */
  Allowed?: string[] | null;
  ExpiredKeys?: string[];
  /** How far AWS's clock is ahead of this machine's. A signature is good for five minutes either way. */
  ClockAheadSeconds?: number;
  /** So many calls from now on are throttled. */
  Throttle?: number;
  /** The lifetime of the temporary keys that it issues. */
  CredentialSeconds?: number;
  AgentVersion?: string;
  /** Admits a WebSocket with no signature, as the pinned Session Manager plugin opens it. */
  UnsignedChannel?: boolean;
  Kms?: boolean;
  /** In both directions, acknowledgements included. */
  DropEvery?: number;
  /**
   * Drops no acknowledgement, and repeats one for a repeated message. The plugin misses one that comes as fast as
   * on loopback, and would then resend that message for ever, and no other.
   */
  KeepAcks?: boolean;
  DuplicateEvery?: number;
  /** The message arrives after the next one. */
  DelayEvery?: number;
  PauseEvery?: number;
  /** The WebSocket is closed, as AWS does each hour. */
  CloseEvery?: number;
  /** How long after the handshake the agent still leaves data unacknowledged. */
  NotReadyMs?: number;
  WrongDigests?: boolean;
  Oversized?: boolean;
  /** WebSockets stay open, and nothing passes. */
  DeafSocket?: boolean;
}

export interface AwsSession {
  Id: string;
  Target: string;
  Document: string;
  Reason: string;
  Host: string;
  Port: string;
  ClientVersion: string;
  /** By TerminateSession, by the client's flag, or by the far side. Empty while it lives. */
  EndedBy: '' | 'call' | 'flag' | 'agent' | 'service';
  Sockets: number;
  Streams: number;
  Messages: number;
  PeakRate: number;
  Forwarded: number;
}

export interface AwsCall {
  Action: string;
  Key: string;
  Region: string;
  Error: string;
  Host: string;
  /** The key that a role or an SSO login was given. */
  Issued: string;
  Params: Record<string, unknown>;
}

export interface AwsState {
  Calls: AwsCall[];
  Sessions: AwsSession[];
  /** What a client did that the real service or agent would not take. */
  Violations: string[];
  /** What it was asked for as a proxy. */
  Proxied: string[];
}

export interface Aws {
  /** Without TLS. It is also an HTTP proxy, which leads every name to `tlsUrl`. */
  url: string;
  /** Its certificate names `localhost`, `*.aws.test`, and AWS's own hosts in a region of each partition. */
  tlsUrl: string;
  caFile: string;
  /** Points every client here and turns instance metadata off. It has no credentials and no region. */
  endpoints: Record<string, string>;
  /** The same, with a key and a region. */
  env: Record<string, string>;
  set(settings: AwsSettings): Promise<AwsState>;
  state(): Promise<AwsState>;
  closeSockets(): Promise<AwsState>;
  /** As an administrator would. */
  endSessions(): Promise<AwsState>;
  stop(): Promise<void>;
}

/** The stand-in takes any key with this secret. A key that starts with ASIA also needs its token. */
export function secretOf(key: string): string {
  return `secret-of-${key}`;
}

/** Starts the stand-in for AWS, by default with the one instance `INSTANCE`. */
export async function startAws(settings: AwsSettings = {}): Promise<Aws> {
  const child = new Child([await awsStandInProgram()]);
  await child.until('its ports', () => child.stdout.endsWith('\n'));
  const { port, tlsPort, ca } = JSON.parse(child.stdout) as { port: number; tlsPort: number; ca: string };
  const [url, tlsUrl] = [`http://127.0.0.1:${port}`, `https://localhost:${tlsPort}`];
  const caFile = join(scratchFolder(), 'ca.pem');
  writeFileSync(caFile, ca);

  const control = async (action: string, body: object = {}): Promise<AwsState> => {
    const response = await fetch(`${url}/control/${action}`, { method: 'POST', body: JSON.stringify(body) });
    return JSON.parse(await response.text()) as AwsState;
  };
  await control('set', {
    Instances: { [INSTANCE]: {} },
    Endpoints: [{ Id: 'eice-0123456789abcdef0', Subnet: 'subnet-1', DnsName: `localhost:${tlsPort}` }],
    ...settings,
  });
  const endpoints = { AWS_ENDPOINT_URL: tlsUrl, AWS_CA_BUNDLE: caFile, AWS_EC2_METADATA_DISABLED: 'true' };
  const key = { AWS_ACCESS_KEY_ID: 'AKIA-env', AWS_SECRET_ACCESS_KEY: secretOf('AKIA-env') };
  return {
    url,
    tlsUrl,
    caFile,
    endpoints,
    env: { ...endpoints, ...key, AWS_REGION: REGION },
    set: (changes) => control('set', changes),
    state: () => control('state'),
    closeSockets: () => control('close-sockets'),
    endSessions: () => control('end-sessions'),
    stop: () => child.kill(),
  };
}

/** A nested block in HCL, by default for `INSTANCE`. */
export function awsBlock(
  name: 'aws_ssm' | 'aws_instance_connect',
  settings: object = {},
  inner = '',
): string {
  return `${name} {\n${attributes({ instance_id: INSTANCE, ...settings })}\n${inner}\n}\n`;
}

/** Waits until every session has been ended, and returns them. */
export function sessionsEnded(aws: Aws): Promise<AwsSession[]> {
  return waitFor('every session to end', async () => {
    const { Sessions } = await aws.state();
    return Sessions.every(({ EndedBy }) => EndedBy !== '') && Sessions;
  });
}

/** The text of each code block of a language in one section of a guide. */
export function codeIn(guide: string, heading: string, language: string): string[] {
  const page = readFileSync(join(ROOT, 'docs/guides', guide), 'utf8');
  const section = page.split(/^#+ /m).find((text) => text.startsWith(`${heading}\n`)) ?? '';
  const blocks = [...section.matchAll(/^```(\w+)\n(.*?)^```/gms)].filter(
    ([, written]) => written === language,
  );
  if (blocks.length === 0) throw new Error(`${guide} has no ${language} under "${heading}".`);
  return blocks.map(([, , code = '']) => code);
}

/** The actions of the guide's policies under these headings, so that tests run with nothing more. */
export function actionsInGuide(...headings: string[]): string[] {
  return headings
    .flatMap((heading) => codeIn('aws.md', heading, 'json'))
    .flatMap((policy) => (JSON.parse(policy) as { Statement: { Action: string | string[] }[] }).Statement)
    .flatMap(({ Action }) => Action);
}
