import { delimiter } from 'node:path';
import type { Duplex } from 'node:stream';
import type { Attempt } from '../../dial/attempt.ts';
import type { LegContext } from '../../dial/leg.ts';
import type { Link } from '../../dial/link.ts';
import { checkProxyUrl } from '../../model/checks.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf, type Problem } from '../../model/problem.ts';
import { invalidSetting } from '../../model/setting.ts';
import { UnreadableAuthorities } from '../../net/certificate-pool.ts';
import { type HttpAnswer, type HttpRequest, requestOver } from '../../net/http.ts';
import { TlsClient, TlsFailure } from '../../net/tls.ts';
import type { Trust } from '../../net/trust.ts';
import { openWebSocket, UpgradeRefused, type WebSocket } from '../../net/websocket.ts';
import { proxyFor } from '../../system/env-proxy.ts';
import { printable } from '../../system/printable.ts';
import { proxySpec } from '../proxy/spec.ts';
import { awsUnreachable } from './problems.ts';
import type { AwsAccess } from './spec.ts';

/** Reaches AWS's endpoints: through the environment's proxy if there is one, and with TLS. */
export class Transport {
  readonly #below: Link;
  readonly #context: LegContext;
  readonly #env: AwsAccess['env'];
  readonly #caBundle: string | undefined;
  #tls: TlsClient | undefined;

  constructor(below: Link, context: LegContext, env: AwsAccess['env'], caBundle: string | undefined) {
    this.#below = below;
    this.#context = context;
    this.#env = env;
    this.#caBundle = caBundle;
  }

  request(request: Omit<HttpRequest, 'maxBytes' | 'signal'>, attempt: Attempt): Promise<HttpAnswer> {
    return this.#over(request.url, attempt, (stream) =>
      requestOver(stream, { ...request, maxBytes: LIMITS.awsAnswerBytes, signal: attempt.signal }),
    );
  }

  /** Rejects with `UpgradeRefused` if AWS answers with an error. */
  webSocket(url: URL, headers: Record<string, string>, attempt: Attempt): Promise<WebSocket> {
    return this.#over(url, attempt, (stream) =>
      openWebSocket(stream, {
        url,
        headers,
        maxMessageBytes: LIMITS.awsMessageBytes,
        signal: attempt.signal,
      }),
    );
  }

  async #over<Result>(url: URL, attempt: Attempt, use: (stream: Duplex) => Promise<Result>): Promise<Result> {
    const isSecure = url.protocol === 'https:' || url.protocol === 'wss:';
    const tls = isSecure ? (this.#tls ??= this.#tlsClient()) : undefined;
    const host = url.hostname.replace(/^\[|\]$/g, '');
    const port = Number(url.port || (isSecure ? 443 : 80));
    const link = await this.#linkTo(url, attempt);
    const stream = await attempt.part({ hop: undefined, reword }, (part) =>
      link.connect({ host, port }, part),
    );
    try {
      attempt.waitFor(() => awsUnreachable(`${url.host} did not answer in time.`));
      return await use(tls ? await attempt.until(tls.start(stream, host)) : stream);
    } catch (error) {
      stream.destroy();
      if (attempt.signal.aborted || error instanceof UpgradeRefused) throw error;
      throw new JumphostError(
        error instanceof TlsFailure
          ? awsUnreachable(`${url.host} ${error.message}.`, error.kind === 'hung up')
          : awsUnreachable(`The request to ${url.host} failed: ${printable(messageOf(error))}.`),
      );
    }
  }

  /** A proxy's link holds nothing open, so it needs no closing. */
  async #linkTo(url: URL, attempt: Attempt): Promise<Link> {
    const proxy = proxyFor(url, this.#env);
    if (proxy === undefined) return this.#below;
    if (checkProxyUrl(proxy)) {
      const remedy = 'Write http://, https:// or socks5://, then [user:password@]host[:port].';
      throw invalidSetting(undefined, 'HTTPS_PROXY or HTTP_PROXY does not hold the URL of a proxy.', remedy);
    }
    const spec = proxySpec(proxy, { trust: this.#usualTrust(this.#caBundle) });
    const route = { ...this.#context.route, beforeConnect: undefined, paths: [[spec]] };
    return this.#context.dialerFor(route).dial(attempt.signal);
  }

  #usualTrust(caBundle?: string): Trust {
    const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders, NODE_EXTRA_CA_CERTS: extra } = this.#env;
    const files = [caBundle, extra].filter((path) => path !== undefined);
    return { system: { file, folders: folders?.split(delimiter) }, files };
  }

  #tlsClient(): TlsClient {
    try {
      return new TlsClient(this.#caBundle === undefined ? this.#usualTrust() : { files: [this.#caBundle] });
    } catch (error) {
      if (!(error instanceof UnreadableAuthorities)) throw error;
      const remedy = 'Check custom_ca_bundle, AWS_CA_BUNDLE and NODE_EXTRA_CA_CERTS.';
      throw invalidSetting(undefined, `${error.message}.`, remedy);
    }
  }
}

/** The links below speak of a bastion and of `proxy_url`. */
function reword(problem: Problem): Problem {
  if (problem.code !== 'proxy') return awsUnreachable(problem.cause, problem.transient);
  const remedy =
    'Check HTTPS_PROXY, and that the proxy lets this machine connect to AWS, WebSockets included.';
  return { ...problem, remedy, bastionSetting: undefined };
}
