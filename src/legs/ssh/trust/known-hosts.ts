import { hash, randomBytes } from 'node:crypto';
import { matchesList } from '../../../model/glob.ts';
import { parseAnyKeyLine, type PublicKey } from '../keys/public-key.ts';
import { eachLine, numberedLines } from './lines.ts';

export interface KnownKey {
  readonly role: 'host' | 'authority' | 'revoked';
  /** It may be of a type that the provider lacks. */
  readonly key: PublicKey;
  readonly line: number;
  /** The first of the names asked for that the line applies to. */
  readonly name: string;
}

const ROLES = new Map<string | undefined, KnownKey['role']>([
  [undefined, 'host'],
  ['@cert-authority', 'authority'],
  ['@revoked', 'revoked'],
]);
const HASHED = '|1|';
const SHA1 = { bytes: 20, blockBytes: 64 };

/** The lines that apply to one of `names`. As in ssh, lines that make no sense are passed over. */
export function lookUp(text: string, ...names: string[]): KnownKey[] {
  const read = lineReader(names);
  return [...numberedLines(text)].flatMap(([content, line]) => read(content, line) ?? []);
}

/** The same for a text of any size, during which the sidecar keeps answering. */
export async function search(
  text: string,
  names: readonly string[],
  signal: AbortSignal,
): Promise<KnownKey[]> {
  const read = lineReader(names);
  const found: KnownKey[] = [];
  await eachLine(text, signal, (content, line) => {
    const known = read(content, line);
    if (known) found.push(known);
  });
  return found;
}

function lineReader(names: readonly string[]): (content: string, line: number) => KnownKey | undefined {
  const hashers = names.map(hasherOf);
  const nameIn = (hosts: string): string | undefined => {
    if (!hosts.startsWith(HASHED)) {
      const patterns = hosts.toLowerCase().split(',');
      return names.find((name) => matchesList(name, patterns));
    }
    const [salt = '', digest] = hosts.slice(HASHED.length).split('|');
    const saltBytes = Buffer.from(salt, 'base64');
    if (saltBytes.length !== SHA1.bytes) return undefined;
    return names[hashers.findIndex((hasher) => hasher(saltBytes) === digest)];
  };
  return (content, line) => {
    const entry = splitLine(content);
    const name = entry && nameIn(entry.hosts);
    if (!entry || name === undefined) return undefined;
    const key = parseAnyKeyLine(entry.keyText);
    return key && { role: entry.role, key, line, name };
  };
}

export function splitLine(
  line: string,
): { role: KnownKey['role']; hosts: string; keyText: string } | undefined {
  const fields = line.trim().split(/\s+/, 4);
  const role = ROLES.get(fields[0]?.startsWith('@') ? fields.shift() : undefined);
  const [hosts, type, base64] = fields;
  if (!role || !hosts || hosts.startsWith('#') || !type || !base64) return undefined;
  return { role, hosts, keyText: `${type} ${base64}` };
}

/**
 * HMAC-SHA1 of one name under many salts, in base64. Setting up a `createHmac` for each hashed line costs
 * several times as much as these two plain hashes.
 */
function hasherOf(name: string): (salt: Buffer) => string {
  const inner = Buffer.concat([Buffer.alloc(SHA1.blockBytes, 0x36), Buffer.from(name)]);
  const outer = Buffer.alloc(SHA1.blockBytes + SHA1.bytes, 0x5c);
  return (salt) => {
    for (let at = 0; at < SHA1.bytes; at++) {
      inner[at] = (salt[at] ?? 0) ^ 0x36;
      outer[at] = (salt[at] ?? 0) ^ 0x5c;
    }
    outer.write(hash('sha1', inner, 'binary'), SHA1.blockBytes, 'binary');
    return hash('sha1', outer, 'base64');
  };
}

/** The first field of a line for this one name: hashed if it could be read as a pattern or as more fields. */
export function hostField(name: string): string {
  if (/^[\w.:%[\]-]+$/.test(name)) return name;
  const salt = randomBytes(SHA1.bytes);
  return `${HASHED}${salt.toString('base64')}|${hasherOf(name)(salt)}`;
}
