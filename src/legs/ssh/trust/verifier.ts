import { matchesGlob } from '../../../model/glob.ts';
import type { Problem } from '../../../model/problem.ts';
import { printable } from '../../../system/printable.ts';
import type { Algorithms } from '../algorithms.ts';
import { type Certificate, certificateOf, outsideValidity } from '../keys/certificate.ts';
import {
  fingerprintOf,
  isCertificateName,
  keyTypeOf,
  parsePublicKey,
  type PublicKey,
} from '../keys/public-key.ts';
import { rsaBitsOf } from '../keys/rsa-size.ts';
import { isSignedBy } from '../keys/signature.ts';
import { LEAST_RSA_BITS, type SshSpec } from '../spec.ts';
import type { Anchor } from './anchor.ts';
import * as problems from './problems.ts';
import type { RevocationList } from './revocations.ts';

export type FinalVerdict =
  | { readonly kind: 'trusted'; readonly key: PublicKey; readonly why: string }
  | { readonly kind: 'new'; readonly key: PublicKey }
  | { readonly kind: 'refused'; readonly key?: PublicKey; readonly problem: Problem };

export type PassingVerdict = Exclude<FinalVerdict, { readonly kind: 'refused' }>;

/** `pending` lets the key exchange finish, and nothing more until `HostTrust.settle` has spoken. */
export type HostKeyVerdict = FinalVerdict | { readonly kind: 'pending'; readonly key: PublicKey };

export function isChecked({ trust }: SshSpec): boolean {
  return trust.policy !== 'insecure' || trust.pinned !== undefined;
}

/** Judges the host keys of one hop. It reads no file, so that a verdict is never late. */
export class Verifier {
  readonly algorithms: Algorithms;
  /** Those that count. */
  readonly anchors: readonly Anchor[];
  readonly #hop: SshSpec;
  readonly #allAnchors: readonly Anchor[];
  readonly #revocations: readonly RevocationList[];

  constructor(
    hop: SshSpec,
    anchors: readonly Anchor[],
    revocations: readonly RevocationList[],
    algorithms: Algorithms,
  ) {
    this.#hop = hop;
    this.#allAnchors = anchors;
    this.#revocations = revocations;
    this.algorithms = algorithms;
    const confirmed = anchors.filter(({ firstSight }) => !firstSight);
    this.anchors = firstSightCounts(hop, confirmed) ? anchors : confirmed;
  }

  with(more: readonly Anchor[]): Verifier {
    return new Verifier(this.#hop, [...this.#allAnchors, ...more], this.#revocations, this.algorithms);
  }

  /** A fingerprint does not tell its key's type, so each type that the server has may need a try. */
  get hasBareFingerprint(): boolean {
    return this.anchors.some(({ type }) => type === undefined);
  }

  judge(blob: Buffer): HostKeyVerdict {
    const key = parsePublicKey(blob);
    if (!key) return { kind: 'refused', problem: problems.malformed() };
    if (!isChecked(this.#hop)) return { kind: 'trusted', key, why: 'not checked' };
    const { pinned, knownHostsCommand, checkHostIp } = this.#hop.trust;
    return pinned === undefined && (knownHostsCommand || checkHostIp)
      ? { kind: 'pending', key }
      : this.judgeKey(key);
  }

  /** Nothing is new in the middle of a connection: the key is the first one, or trusted in its own right. */
  judgeRekey(blob: Buffer, first: PublicKey): FinalVerdict {
    if (parsePublicKey(blob)?.plain.equals(first.plain))
      return { kind: 'trusted', key: first, why: 'unchanged' };
    const verdict = this.judge(blob);
    if (verdict.kind === 'trusted' || verdict.kind === 'refused') return verdict;
    return { kind: 'refused', key: verdict.key, problem: problems.swapped(first, verdict.key) };
  }

  /** Judges by the anchors at hand, and waits for no more. */
  judgeKey(key: PublicKey): FinalVerdict {
    const hop = this.#hop;
    const pinned = hop.trust.pinned !== undefined;
    const refuse = (problem: Problem): FinalVerdict => ({ kind: 'refused', key, problem });
    const certificate = certificateOf(key);
    const unfit = this.#unfitness(key, certificate) ?? this.#revocation(key, certificate);
    if (unfit) return refuse(unfit);

    const known = this.#find('host', key);
    if (certificate) {
      const authority = this.#find('authority', certificate.authority);
      const flaw = authority && this.#flawOf(certificate);
      if (authority && flaw === undefined)
        return { kind: 'trusted', key, why: `certified by the authority in ${authority.place}` };
      const mayStandAlone = pinned || this.#allowsPlain(key.type);
      if (flaw !== undefined && !(known && mayStandAlone))
        return refuse(problems.badCertificate(hop, flaw, authority));
      if (!mayStandAlone) return refuse(problems.uncertified(hop, certificate.authority));
    }

    const expected = this.anchors.filter(({ role, otherPort }) => role === 'host' && !otherPort);
    if (known && (!known.otherPort || expected.length === 0))
      return { kind: 'trusted', key, why: known.place };
    if (expected.length > 0) return refuse(problems.changed(hop, key, expected));
    if (pinned || hop.trust.policy === 'strict') return refuse(problems.unknown(hop, key, this.#allAnchors));
    return { kind: 'new', key };
  }

  /** What no known_hosts line can make up for. */
  #unfitness(key: PublicKey, certificate: Certificate | undefined): Problem | undefined {
    const bits = rsaBitsOf(key);
    if (bits !== undefined && bits < this.#hop.requiredRsaBits)
      return problems.tooSmall(this.#hop, key, bits);
    if (!certificate) return key.certificateFields && problems.malformed();
    const { authority, signedBytes, signature } = certificate;
    if ((rsaBitsOf(authority) ?? Infinity) < LEAST_RSA_BITS)
      return problems.badCertificate(this.#hop, `is signed by an RSA key of under ${LEAST_RSA_BITS} bits`);
    // A signer of a type that the provider lacks is never trusted: CASignatureAlgorithms cannot name it.
    const isForged = parsePublicKey(authority.blob) && !isSignedBy(authority, signedBytes, signature);
    return isForged ? problems.badCertificate(this.#hop, 'has a signature that does not verify') : undefined;
  }

  #revocation(key: PublicKey, certificate: Certificate | undefined): Problem | undefined {
    const revoking = (some: PublicKey): string | undefined =>
      this.#find('revoked', some)?.place ?? this.#revocations.find((list) => list.revokesKey(some))?.path;
    const places = {
      'That key': revoking(key),
      'Its certificate':
        certificate && this.#revocations.find((list) => list.revokesCertificate(certificate))?.path,
      'The authority of its certificate': certificate && revoking(certificate.authority),
    };
    for (const [what, place] of Object.entries(places)) {
      if (place !== undefined) return problems.revoked(this.#hop, key, what, place);
    }
    return undefined;
  }

  #allowsPlain(type: string): boolean {
    return this.algorithms.hostKey.some((name) => !isCertificateName(name) && keyTypeOf(name) === type);
  }

  #find(role: Anchor['role'], key: PublicKey): Anchor | undefined {
    const fingerprint = fingerprintOf(key);
    const matches = this.anchors.filter(
      (anchor) => anchor.role === role && anchor.fingerprint === fingerprint,
    );
    return matches.find(({ otherPort }) => !otherPort) ?? matches[0];
  }

  /** Completes "The certificate ...". */
  #flawOf(certificate: Certificate): string | undefined {
    const { authority, signatureAlgorithm, principals } = certificate;
    if (
      !this.algorithms.caSignature.includes(signatureAlgorithm) ||
      keyTypeOf(signatureAlgorithm) !== authority.type
    ) {
      return `is signed with ${printable(signatureAlgorithm)}, which CASignatureAlgorithms does not allow`;
    }
    if (certificate.use !== 'host') return 'is a user certificate';
    if (certificate.hasCriticalOptions) return 'has critical options, which no host certificate may have';
    const name = (this.#hop.trust.alias ?? this.#hop.host).toLowerCase();
    if (principals.length === 0) return 'names no host';
    if (!principals.some((principal) => matchesGlob(name, principal))) {
      return `is for ${printable(principals.join(', '))}, and not for ${name}`;
    }
    return outsideValidity(certificate);
  }
}

/**
 * What the user has recorded overrules what was once accepted on first sight. Under `strict`, such a key
 * stands only for the line that ssh would have added to its default file, and only if nothing else is said.
 */
function firstSightCounts({ trust }: SshSpec, confirmed: readonly Anchor[]): boolean {
  if (confirmed.some(({ role, otherPort }) => role === 'host' && !otherPort)) return false;
  if (trust.policy !== 'strict') return true;
  return trust.usesDefaultSources && !confirmed.some(({ role }) => role === 'authority');
}
