import type { FarEnd } from '../../dial/link.ts';
import type { KeySource, SshSpec } from './spec.ts';

/** The hop as the link below it completes it: with the machine's name and host keys, a user, and a key of its own first. */
export function hopAt(hop: SshSpec, { naming, username = hop.username, key, hostKeys }: FarEnd): SshSpec {
  const host = naming?.placeholder.toLowerCase() === hop.host.toLowerCase() ? naming.found : hop.host;
  const before = (text: string | undefined, others: readonly KeySource[]): readonly KeySource[] =>
    text === undefined ? others : [{ origin: 'configured', text }, ...others];
  const keys = before(key?.text, hop.login.keys);
  const certificates = before(key?.certificate, hop.login.certificates);
  const trust = { ...hop.trust, published: hostKeys };
  return { ...hop, host, username, trust, login: { ...hop.login, keys, certificates } };
}
