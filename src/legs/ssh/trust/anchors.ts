import type { Attempt } from '../../../dial/attempt.ts';
import { LIMITS } from '../../../model/limits.ts';
import { JumphostError } from '../../../model/problem.ts';
import { loadTextFile, UnreadableFile } from '../../../system/text-file.ts';
import { unmangle } from '../keys/key-text.ts';
import { certificateName, parseAnyKeyLine } from '../keys/public-key.ts';
import { settingOf, type SshSpec } from '../spec.ts';
import { type Anchor, anchorOf, lookupNames } from './anchor.ts';
import { lookUp, search, splitLine } from './known-hosts.ts';

export async function anchorsInText(
  text: string,
  names: readonly string[],
  source: string,
  signal: AbortSignal,
): Promise<Anchor[]> {
  return (await search(text, names, signal)).map(({ role, key, line, name }) => {
    // For ssh, a certificate in the place of a host's key makes the host known, and matches nothing.
    const isMisplaced = role === 'host' && key.certificateFields !== undefined;
    const listed = isMisplaced ? { type: certificateName(key.type), blob: key.blob, plain: key.blob } : key;
    return { ...anchorOf(listed, role, `${source}, line ${line}`), otherPort: name !== names[0] };
  });
}

/** Throws UnreadableFile. */
export function anchorsInFile(path: string, names: readonly string[], attempt: Attempt): Promise<Anchor[]> {
  const remedy =
    'Raise connect_timeout, name a smaller file in known_hosts_file, or pin the key with host_key.';
  return attempt.workHere(`searching ${path}`, remedy, async () => {
    const text = await loadTextFile(path, LIMITS.knownHostsBytes);
    const anchors = await anchorsInText(text, names, path, attempt.signal);
    return anchors.map((anchor) => ({ ...anchor, file: path }));
  });
}

export async function anchorsInFiles(
  hop: SshSpec,
  names: readonly string[],
  attempt: Attempt,
  log: (message: string) => void,
): Promise<Anchor[]> {
  const found: Anchor[][] = [];
  for (const { origin, path } of hop.trust.knownHostsFiles) {
    try {
      found.push(await anchorsInFile(path, names, attempt));
    } catch (error) {
      if (!(error instanceof UnreadableFile)) throw error;
      // ssh passes over these too; a HOME that belongs to another user is common in containers.
      if (origin !== 'configured' && (error.absent || error.denied)) {
        if (error.denied) log(`Passed over ${path}: ${error.message}.`);
        continue;
      }
      throw new JumphostError({
        code: 'known-hosts',
        stage: 'host key',
        cause: `${path} cannot be read: ${error.message}.`,
        remedy: 'Name a readable file in known_hosts_file, or pin the key with host_key.',
        bastionSetting: settingOf(hop, 'known_hosts_file'),
      });
    }
  }
  return found.flat();
}

/** The machine wrote these lines itself, so one that is no key is passed over. */
export function publishedAnchors({ trust: { published } }: SshSpec): Anchor[] {
  if (!published) return [];
  const keys = published.lines.flatMap((line) => parseAnyKeyLine(line) ?? []);
  return keys.map((key) => anchorOf(key, 'host', published.source));
}

export function pinnedAnchors(hop: SshSpec, written: string): Anchor[] {
  const text = unmangle(written);
  const anchors = lookUp(text, ...lookupNames(hop)).map(({ role, key, line }) =>
    anchorOf(key, role, `host_key, line ${line}`),
  );
  for (const [index, line] of text.split('\n').entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const place = `host_key, line ${index + 1}`;
    const key = parseAnyKeyLine(line);
    const authority = parseAnyKeyLine(/^\s*@cert-authority\s(.*)/.exec(line)?.[1] ?? '');
    const fingerprint = /(?:^|\s)(SHA256:[A-Za-z0-9+/]{43})=?\.?(?:\s|$)/.exec(line)?.[1];
    if (key) anchors.push(anchorOf(key, 'host', place));
    else if (authority) anchors.push(anchorOf(authority, 'authority', place));
    else if (parseAnyKeyLine(splitLine(line)?.keyText ?? '')) continue;
    else if (fingerprint && !line.includes('@revoked')) anchors.push({ role: 'host', fingerprint, place });
    else {
      throw new JumphostError({
        code: 'invalid-setting',
        stage: 'host key',
        cause: `Line ${index + 1} of host_key is not a public key, a SHA256 fingerprint or a known_hosts line.`,
        remedy: "Copy the whole line from the host's /etc/ssh/ssh_host_ed25519_key.pub.",
        bastionSetting: settingOf(hop, 'host_key'),
      });
    }
  }
  return anchors;
}
