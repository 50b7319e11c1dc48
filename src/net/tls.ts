// The one place that decides whether a server's certificate is trusted. OpenSSL verifies the chain. This file sets
// it up to trust what Go trusts, and refuses the few things that only OpenSSL would take.
import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import { errnoOf } from '../model/problem.ts';
import { printable } from '../system/printable.ts';
import { poolOf } from './certificate-pool.ts';
import type { TlsTrust } from './trust.ts';

/** Level 1 takes RSA keys of 1024 bits, as Go does, and still no SHA-1. */
const CIPHERS = `${tls.DEFAULT_CIPHERS}:@SECLEVEL=1`;
const LEAST_DH_BITS = 2048;
const GO_CURVES = ['secp224r1', 'prime256v1', 'secp384r1', 'secp521r1'];
const SERVER_PURPOSES = ['1.3.6.1.5.5.7.3.1', '2.5.29.37.0'];
const WRONG_PURPOSE =
  'it or its authority is not marked for TLS servers, by its extended key usage, key usage or nsCertType';

/** Its message completes "The server ...". */
export class TlsFailure extends Error {
  readonly kind: 'hung up' | 'protocol' | 'certificate';

  constructor(kind: TlsFailure['kind'], message: string) {
    super(message);
    this.kind = kind;
  }
}

/** A pool of trusted certificates, and perhaps one to log in with. It is costly to make, so keep it. */
export class TlsClient {
  readonly #context: tls.SecureContext;
  readonly #isChecking: boolean;
  readonly #pool: readonly string[];
  /** The fingerprints of server certificates whose anchor has been checked. */
  readonly #anchored = new Set<string>();

  /** Throws `UnreadableAuthorities`, or OpenSSL's error about `own`. */
  constructor(trust: TlsTrust, own: { readonly cert?: string; readonly key?: string } = {}) {
    this.#isChecking = trust.insecure !== true;
    this.#pool = this.#isChecking ? poolOf(trust) : [];
    this.#context = tls.createSecureContext({
      ...own,
      // With no entry at all, Node would fall back on its own authorities.
      ca: ['\n', ...this.#pool],
      allowPartialTrustChain: true,
      ciphers: CIPHERS,
      minVersion: 'TLSv1.2',
    });
  }

  /**
   * Speaks TLS over any stream, and checks the certificate against `name`, wherever the stream leads.
   * Rejects with a `TlsFailure`. Destroying either stream ends both.
   */
  start(stream: Duplex, name: string): Promise<tls.TLSSocket> {
    const host = name.replace(/\.$/, '');
    return new Promise((resolve, reject) => {
      const secure = tls.connect({
        socket: stream,
        host,
        servername: isIP(host) ? undefined : host,
        secureContext: this.#context,
        minDHSize: LEAST_DH_BITS,
        // Left unset, NODE_TLS_REJECT_UNAUTHORIZED could turn it off.
        rejectUnauthorized: this.#isChecking,
        checkServerIdentity: () => {
          const fault = this.#faultOf(chainFrom(secure.getPeerX509Certificate()), host);
          return fault === undefined ? undefined : new Error(fault);
        },
      });
      // Node calls this for `checkServerIdentity`, and crashes in it if a key is on a curve that NIST did not name.
      secure.getPeerCertificate = () => ({}) as tls.DetailedPeerCertificate;
      secure.once('secureConnect', () => resolve(secure));
      secure.once('close', () => {
        stream.destroy();
        reject(hungUp());
      });
      secure.on('error', (error: Error) => reject(failureOf(error, secure)));
    });
  }

  /** Gets the certificates that the server sent, once OpenSSL has accepted them. */
  #faultOf(sent: readonly X509Certificate[], host: string): string | undefined {
    const [leaf] = sent;
    if (!leaf || !isFor(leaf, host)) {
      return `it is not for ${host}, but for ${leaf?.subjectAltName ?? 'no subject alternative name'}`;
    }
    if (!sent.every(hasUsualKey)) return 'a key in its chain is on an elliptic curve that Go does not take';
    if (!sent.filter((one) => one === leaf || isIssuer(one, sent)).every(isForServers)) return WRONG_PURPOSE;
    if (this.#anchored.has(leaf.fingerprint256)) return undefined;
    const anchors = (one: X509Certificate): boolean =>
      one.raw.equals(leaf.raw) ||
      (isIssuer(one, sent) && mayIssue(one) && hasUsualKey(one) && isForServers(one));
    if (!this.#pool.some((pem) => parsed(pem).some(anchors))) {
      return 'its authority is not marked as one, or not for TLS servers, or has a key that Go does not take';
    }
    this.#anchored.add(leaf.fingerprint256);
    return undefined;
  }
}

function hungUp(): TlsFailure {
  return new TlsFailure('hung up', 'hung up during the TLS handshake');
}

function failureOf(error: Error, secure: tls.TLSSocket): TlsFailure {
  const code = errnoOf(error) ?? '';
  if (secure.authorizationError as unknown) {
    const reason =
      code === 'INVALID_PURPOSE' ? WRONG_PURPOSE : error.message.replace(/; if the root CA.*/, '');
    return new TlsFailure('certificate', `has a certificate that is not trusted: ${printable(reason, 400)}`);
  }
  if (code.includes('_ALERT_')) return new TlsFailure('protocol', `refused the TLS handshake (${code})`);
  if (code.startsWith('ERR_SSL_') || code === 'EPROTO') {
    return new TlsFailure('protocol', `does not speak TLS (${code})`);
  }
  return hungUp();
}

function chainFrom(certificate: X509Certificate | undefined): X509Certificate[] {
  return certificate ? [certificate, ...chainFrom(certificate.issuerCertificate)] : [];
}

function parsed(pem: string): X509Certificate[] {
  try {
    return [new X509Certificate(pem)];
  } catch {
    return [];
  }
}

/** Unlike Node's own check, it takes no common name and no wildcard within a label. */
function isFor(leaf: X509Certificate, host: string): boolean {
  if (isIP(host)) return leaf.checkIP(host.replace(/%.*/, '')) !== undefined;
  // To OpenSSL, a leading dot asks for any name in that domain.
  if (!/^[\w-][\w.-]*$/.test(host)) return false;
  return leaf.checkHost(host, { subject: 'never', partialWildcards: false }) !== undefined;
}

function isIssuer(issuer: X509Certificate, sent: readonly X509Certificate[]): boolean {
  return sent.some((one) => one !== issuer && one.checkIssued(issuer));
}

/** A root of version 1 has no extension in which to say so. Only later versions begin with the tag 0xA0. */
function mayIssue({ ca, raw }: X509Certificate): boolean {
  const afterHeader = (at: number): number => at + 2 + Math.max(0, raw.readUInt8(at + 1) - 0x80);
  return ca || raw[afterHeader(afterHeader(0))] !== 0xa0;
}

function hasUsualKey({ publicKey }: X509Certificate): boolean {
  return (
    publicKey.asymmetricKeyType !== 'ec' ||
    GO_CURVES.includes(publicKey.asymmetricKeyDetails?.namedCurve ?? '')
  );
}

/** OpenSSL also takes the purposes of "server gated cryptography". */
function isForServers({ keyUsage }: X509Certificate): boolean {
  return (keyUsage as string[] | undefined)?.some((purpose) => SERVER_PURPOSES.includes(purpose)) ?? true;
}
