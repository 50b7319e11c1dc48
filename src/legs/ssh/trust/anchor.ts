import { fingerprintOf, type PublicKey } from '../keys/public-key.ts';
import { knownHostsName, lookupName, type SshSpec } from '../spec.ts';
import type { KnownKey } from './known-hosts.ts';

/** Something that says a key is, or is not, to be trusted for a hop. */
export interface Anchor {
  readonly role: KnownKey['role'];
  readonly fingerprint: string;
  /** Unknown for a bare fingerprint. */
  readonly type?: string;
  /** Such as `/etc/ssh/ssh_known_hosts, line 3`. */
  readonly place: string;
  readonly file?: string;
  /** From a line for the host without its port. It may vouch for a key, but says nothing against another. */
  readonly otherPort?: boolean;
  /** The provider accepted it as new, and nobody has confirmed it. */
  readonly firstSight?: boolean;
}

/** The hop's own name, and then the one without its port. */
export function lookupNames(hop: SshSpec): string[] {
  const hasPort = hop.port !== 22 && hop.trust.alias === undefined;
  return [lookupName(hop), ...(hasPort ? [knownHostsName(hop.host, 22)] : [])];
}

export function anchorOf(key: PublicKey, role: Anchor['role'], place: string): Anchor {
  return { role, place, type: key.type, fingerprint: fingerprintOf(key) };
}
