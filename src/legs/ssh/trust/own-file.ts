import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Attempt } from '../../../dial/attempt.ts';
import { LIMITS } from '../../../model/limits.ts';
import { errnoOf, messageOf } from '../../../model/problem.ts';
import { lookupName, type SshSpec } from '../spec.ts';
import { formatPublicKey, type PublicKey } from '../keys/public-key.ts';
import { readTextFile, UnreadableFile } from '../../../system/text-file.ts';
import { type Anchor, anchorOf } from './anchor.ts';
import { anchorsInFile } from './anchors.ts';
import { hostField, lookUp } from './known-hosts.ts';

/** The keys accepted on first sight: in the provider's own file, and in memory where that cannot be had. */
export class OwnKnownHosts {
  readonly #unrecorded = new Map<string, Anchor>();

  async anchors(hop: SshSpec, attempt: Attempt): Promise<Anchor[]> {
    const name = lookupName(hop);
    const file = hop.trust.ownFile;
    const recorded =
      file === undefined ? [] : await anchorsInFile(file, [name], attempt).catch(ifUnreadable([]));
    const remembered = this.#unrecorded.get(name) ?? [];
    return [recorded, remembered].flat().map((anchor) => ({ ...anchor, firstSight: anchor.role === 'host' }));
  }

  /** Returns why the key could not be written down, if so. */
  record(hop: SshSpec, key: PublicKey): string | undefined {
    const name = lookupName(hop);
    const file = hop.trust.ownFile;
    return file === undefined ? 'this user has no state folder' : append(file, name, key);
  }

  keepInMemory(hop: SshSpec, key: PublicKey): void {
    this.#unrecorded.set(lookupName(hop), anchorOf(key, 'host', 'seen earlier in this run'));
  }
}

function read(file: string): string {
  try {
    return readTextFile(file, LIMITS.knownHostsBytes);
  } catch (error) {
    return ifUnreadable('')(error);
  }
}

function ifUnreadable<T>(instead: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof UnreadableFile) return instead;
    throw error;
  };
}

function append(file: string, name: string, key: PublicKey): string | undefined {
  const isIn = (text: string): boolean =>
    lookUp(text, name).some((known) => known.key.plain.equals(key.plain));
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const before = read(file);
    if (isIn(before)) return undefined;
    // A full disk may have cut the last line short.
    const lineBreak = before === '' || before.endsWith('\n') ? '' : '\n';
    // One write in append mode: parallel runs cannot interleave, and there is no lock to go stale.
    appendFileSync(file, `${lineBreak}${hostField(name)} ${formatPublicKey(key)}\n`, { mode: 0o600 });
    return isIn(read(file)) ? undefined : `${file} cannot be read back`;
  } catch (error) {
    return `${file} cannot be written (${errnoOf(error) ?? messageOf(error)})`;
  }
}
