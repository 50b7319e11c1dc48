import { X509Certificate } from 'node:crypto';
import type { Attempt } from '../../dial/attempt.ts';
import { CachedFailure } from '../../dial/cached-failure.ts';
import type { LegContext } from '../../dial/leg.ts';
import { LIMITS } from '../../model/limits.ts';
import { errnoOf, JumphostError, messageOf } from '../../model/problem.ts';
import { TlsClient } from '../../net/tls.ts';
import { readTextFile } from '../../system/text-file.ts';
import { runExecPlugin, type Secrets } from './exec-plugin.ts';
import { KUBERNETES, type KubernetesSpec, type TextOrFile } from './spec.ts';
import { Turns } from './turns.ts';

/** Files are read again this often, as kubectl does. */
const FILE_LIFE_MS = 60_000;
/** A token must still be valid when it arrives. */
const EXPIRY_MARGIN_MS = 10_000;

/** All that one request needs. */
export interface Credential {
  readonly headers: Readonly<Record<string, string | string[]>>;
  /** Has the cluster's authority, and any client certificate. */
  readonly tls: TlsClient;
  readonly secrets: Secrets;
}

/** Fetches the login's secrets when they are first needed, and again when they expire or are refused. */
export class ClusterCredentials {
  readonly #spec: KubernetesSpec;
  readonly #context: LegContext;
  readonly #turns = new Turns();
  readonly #failure = new CachedFailure<JumphostError>();
  #held: { readonly credential: Credential; readonly until: number } | undefined;

  constructor(spec: KubernetesSpec, context: LegContext) {
    this.#spec = spec;
    this.#context = context;
  }

  /** What was last fetched, valid or not. */
  get held(): Credential | undefined {
    return this.#held?.credential;
  }

  current(attempt: Attempt): Promise<Credential> {
    return this.#turns.take(attempt, async () => {
      if (this.#held && Date.now() < this.#held.until) return this.#held.credential;
      if (this.#failure.current) throw this.#failure.current;
      try {
        const secrets = await this.#fetch(attempt);
        this.#held = { credential: this.#credentialOf(secrets), until: this.#renewalTime(secrets) };
        this.#failure.clear();
        return this.#held.credential;
      } catch (error) {
        if (error instanceof JumphostError && !attempt.signal.aborted) this.#failure.remember(error);
        throw error;
      }
    });
  }

  /** The server refused it, so the next request fetches another. */
  discard(credential: Credential): void {
    if (this.#held?.credential === credential) this.#held = undefined;
  }

  forgetFailure(): void {
    this.#failure.expire();
  }

  async #fetch(attempt: Attempt): Promise<Secrets> {
    const { exec, token, spareToken, certificate } = this.#spec.login;
    if (exec) {
      const secrets = await runExecPlugin(exec, this.#context.secrets, attempt);
      this.#context.log(`Got credentials from ${exec.command.label}.`);
      return secrets;
    }
    return {
      token: token && tokenOf(token, spareToken),
      certificate: certificate && readTextOrFile(certificate.certificate, 'client certificate'),
      key: certificate && readTextOrFile(certificate.key, 'client key'),
    };
  }

  #renewalTime({ expiresAt = Infinity }: Secrets): number {
    const now = Date.now();
    if (!this.#spec.login.exec) return now + FILE_LIFE_MS;
    // A plugin with a cache gives the same token until its very end.
    return expiresAt - now > 2 * EXPIRY_MARGIN_MS ? expiresAt - EXPIRY_MARGIN_MS : expiresAt;
  }

  #credentialOf(secrets: Secrets): Credential {
    const { basic, impersonation } = this.#spec.login;
    const { token } = secrets;
    const headers: Record<string, string | string[]> = {};
    for (const [name, values] of Object.entries(impersonation)) {
      // Node writes headers as Latin-1, and the server reads UTF-8.
      headers[name] = values.map((value) => Buffer.from(value).toString('latin1'));
      if (values.some((value) => /\p{Cc}/u.test(value))) throw unusable(`${name} holds a control character.`);
    }
    if (token !== undefined && !/^[ -~]+$/.test(token)) {
      throw unusable('The token is empty, or holds a line break or a character that is not ASCII.');
    }
    if (token !== undefined) headers.Authorization = `Bearer ${token}`;
    else if (basic !== undefined) headers.Authorization = `Basic ${Buffer.from(basic).toString('base64')}`;
    return { headers, tls: this.#tlsOf(secrets), secrets };
  }

  #tlsOf({ certificate: cert, key }: Secrets): TlsClient {
    try {
      return new TlsClient(this.#spec.trust, { cert, key });
    } catch (error) {
      const code = errnoOf(error) ?? '';
      throw unusable(
        code.includes('MISMATCH')
          ? 'The client key does not belong to the client certificate.'
          : `The client certificate or its key is damaged, encrypted or not in PEM (${code}).`,
      );
    }
  }
}

/** Says what was sent, and when it expired if it says so itself. */
export function describeSecrets({ token, certificate }: Secrets): string {
  const withExpiry = (what: string, expiresAt: number): string =>
    expiresAt < Date.now() ? `${what}, which expired at ${new Date(expiresAt).toISOString()}` : what;
  const parts = [
    token !== undefined && withExpiry('the token', expiryOfToken(token)),
    certificate !== undefined &&
      withExpiry('the client certificate', Date.parse(new X509Certificate(certificate).validTo)),
  ];
  return parts.filter(Boolean).join(' and ');
}

function expiryOfToken(token: string): number {
  try {
    const { exp } = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()) as {
      exp?: unknown;
    };
    return typeof exp === 'number' && exp > 0 ? exp * 1000 : Infinity;
  } catch {
    return Infinity;
  }
}

function tokenOf(source: TextOrFile, spare: string | undefined): string {
  try {
    const text = readTextOrFile(source, 'token');
    return text === '' ? (spare?.trim() ?? text) : text;
  } catch (error) {
    if (spare === undefined) throw error;
    return spare.trim();
  }
}

function readTextOrFile(source: TextOrFile, what: string): string {
  if ('text' in source) return source.text.trim();
  try {
    return readTextFile(source.path, LIMITS.keyFileBytes).trim();
  } catch (error) {
    throw unusable(`The file of the ${what}, ${source.path}, cannot be read: ${messageOf(error)}.`);
  }
}

function unusable(cause: string): JumphostError {
  return new JumphostError({
    code: 'cluster-credentials',
    stage: 'login',
    cause,
    remedy: "Correct it in the `kubernetes` block or in the kubeconfig's user, or get new credentials.",
    bastionSetting: [KUBERNETES],
  });
}
