import { lookup } from 'node:dns/promises';
import { formatDuration } from '../../model/duration.ts';
import { matchesList } from '../../model/glob.ts';
import { JumphostError } from '../../model/problem.ts';
import { abortable } from '../../net/deadline.ts';
import type { Machine } from '../../system/machine.ts';
import { configError, type Line, describeLine, wordsOf } from './lines.ts';
import type { ExecContext } from './match-exec.ts';
import type { Options } from './options.ts';
import { lookUpRealName } from './real-name.ts';

export interface CanonicalName {
  readonly host: string;
  /** It was found as written, so the system's search domains must not be tried on it later. */
  readonly isAbsolute?: boolean;
  /** Says what was tried, if nothing was found. */
  readonly miss?: string;
}

/** Completes a host's name by the Canonical keywords, in the steps that ssh takes. */
export async function canonicalize(
  host: string,
  options: Options,
  context: ExecContext,
): Promise<CanonicalName> {
  const line = options.first('canonicalizehostname');
  if (!line || /^[\d.]*$|[:%]/.test(host)) return { host };
  const timeout = AbortSignal.timeout(context.execTimeoutMs);
  const signal = AbortSignal.any([timeout, ...(context.signal ? [context.signal] : [])]);
  try {
    const found = await searchDomains(host, line, options, signal);
    const alias = await permittedCname(found, options, context.machine, signal);
    return alias === undefined ? found : { host: alias, isAbsolute: found.isAbsolute };
  } catch (error) {
    if (!timeout.aborted) throw error;
    throw new JumphostError({
      code: 'name-not-found',
      stage: 'resolve',
      cause: `DNS gave no answer within ${formatDuration(context.execTimeoutMs)} while CanonicalizeHostname (${describeLine(line)}) looked for ${host}.`,
      remedy: "Check this machine's DNS server and VPN.",
    });
  }
}

async function searchDomains(
  host: string,
  line: Line,
  options: Options,
  signal: AbortSignal,
): Promise<CanonicalName> {
  const isAnchored = host.endsWith('.');
  if (!isAnchored && host.split('.').length - 1 > (options.count('canonicalizemaxdots') ?? 1))
    return { host };
  const candidates = isAnchored
    ? [host.slice(0, -1)]
    : wordsUnlessNone(options.first('canonicaldomains')).map(
        (domain) => `${host}.${domain.replace(/\.$/, '')}`,
      );
  const family = options.addressFamily();
  for (const name of candidates) {
    const exists = lookup(`${name}.`, { family }).then(Boolean, () => false);
    if (await abortable(exists, signal)) return { host: name, isAbsolute: true };
  }

  const tried =
    candidates.length > 0 ? `found no address for ${candidates.join(', ')}` : 'has no CanonicalDomains';
  const miss = `CanonicalizeHostname (${describeLine(line)}) ${tried}.`;
  if (options.flag('canonicalizefallbacklocal') !== false)
    return candidates.length > 0 ? { host, miss } : { host };
  throw new JumphostError({
    code: 'name-not-found',
    stage: 'resolve',
    cause: `${miss} CanonicalizeFallbackLocal forbids trying ${host} as it is.`,
    remedy:
      'Check the name and CanonicalDomains, and that this machine uses the DNS server or VPN that knows them.',
  });
}

async function permittedCname(
  { host, isAbsolute }: CanonicalName,
  options: Options,
  machine: Machine,
  signal: AbortSignal,
): Promise<string | undefined> {
  const line = options.first('canonicalizepermittedcnames');
  if (!line) return undefined;
  const targetLists = wordsUnlessNone(line).flatMap((rule) => {
    const [sources = '', targets] = rule === '*' ? ['*', '*'] : rule.split(':');
    if (!targets) throw configError(line, 'A rule has no target.', 'Write it as *.a.example:*.b.example.');
    return matchesList(host, sources.split(',')) ? [targets.split(',')] : [];
  });
  if (targetLists.length === 0) return undefined;
  const target = await lookUpRealName(isAbsolute ? `${host}.` : host, machine, signal);
  const isUsable = target !== undefined && target !== host;
  return isUsable && targetLists.some((targets) => matchesList(target, targets)) ? target : undefined;
}

function wordsUnlessNone(line: Line | undefined): string[] {
  return (line ? wordsOf(line) : []).map((word) => word.toLowerCase()).filter((word) => word !== 'none');
}
