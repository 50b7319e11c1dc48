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
import type { TlsTrust } from '../../net/trust.ts';
import { openWebSocket, UpgradeRefused, type WebSocket, type WebSocketRequest } from '../../net/websocket.ts';
import { proxyFor } from '../../system/env-proxy.ts';
import { printable } from '../../system/printable.ts';
import { proxySpec } from '../proxy/spec.ts';

/** A cloud as its transport needs to know it. */
export interface Cloud {
  /** Such as `Google Cloud`. */
  readonly name: string;
  /** Has at least what `networkVariables` gives. */
  readonly env: Readonly<Record<string, string>>;
  /** Trusted in place of the system's store. */
  readonly caBundle?: string;
  /** The problem of an endpoint that could not be reached. */
  unreachable(cause: string, transient: boolean): Problem;
}

/** Reaches a cloud's endpoints: through the environment's proxy if there is one, and with TLS. Its errors name only the host. */
export class Transport {
  readonly #below: Link;
  readonly #context: LegContext;
  readonly #cloud: Cloud;
  #tls: TlsClient | undefined;

  constructor(below: Link, context: LegContext, cloud: Cloud) {
    this.#below = below;
    this.#context = context;
    this.#cloud = cloud;
  }

  /** For a machine's own metadata server, which no proxy can stand in for. */
  withoutProxy(): Transport {
    return new Transport(this.#below, this.#context, {
      ...this.#cloud,
      env: { ...this.#cloud.env, NO_PROXY: '*' },
    });
  }

  request(request: Omit<HttpRequest, 'maxBytes' | 'signal'>, attempt: Attempt): Promise<HttpAnswer> {
    return this.#over(request.url, attempt, (stream) =>
      requestOver(stream, { ...request, maxBytes: LIMITS.cloudAnswerBytes, signal: attempt.signal }),
    );
  }

  /** Rejects with `UpgradeRefused` if the server answers with an error. The socket comes paused. */
  webSocket(
    url: URL,
    options: Pick<WebSocketRequest, 'headers' | 'protocols' | 'maxMessageBytes'>,
    attempt: Attempt,
  ): Promise<WebSocket> {
    const skipsMasking = url.protocol === 'wss:';
    return this.#over(url, attempt, (stream) =>
      openWebSocket(stream, { ...options, url, skipsMasking, signal: attempt.signal }),
    );
  }

  async #over<Result>(url: URL, attempt: Attempt, use: (stream: Duplex) => Promise<Result>): Promise<Result> {
    const isSecure = url.protocol === 'https:' || url.protocol === 'wss:';
    const tls = isSecure ? (this.#tls ??= this.#tlsClient()) : undefined;
    const host = url.hostname.replace(/^\[|\]$/g, '');
    const port = Number(url.port || (isSecure ? 443 : 80));
    const cloud = this.#cloud;
    const reword = (problem: Problem): Problem => reworded(problem, cloud);
    const link = await this.#linkTo(url, attempt);
    const stream = await attempt.part({ hop: undefined, reword }, (part) =>
      link.connect({ host, port }, part),
    );
    try {
      attempt.waitFor(() => cloud.unreachable(`${url.host} did not answer in time.`, true));
      return await use(tls ? await attempt.until(tls.start(stream, host)) : stream);
    } catch (error) {
      stream.destroy();
      if (attempt.signal.aborted || error instanceof UpgradeRefused) throw error;
      throw new JumphostError(
        error instanceof TlsFailure
          ? cloud.unreachable(`${url.host} ${error.message}.`, error.kind === 'hung up')
          : cloud.unreachable(`The request to ${url.host} failed: ${printable(messageOf(error))}.`, true),
      );
    }
  }

  /** A proxy's link holds nothing open, so it needs no closing. */
  async #linkTo(url: URL, attempt: Attempt): Promise<Link> {
    const proxy = proxyFor(url, this.#cloud.env);
    if (proxy === undefined) return this.#below;
    if (checkProxyUrl(proxy)) {
      const remedy = 'Write http://, https:// or socks5://, then [user:password@]host[:port].';
      throw invalidSetting(undefined, 'HTTPS_PROXY or HTTP_PROXY does not hold the URL of a proxy.', remedy);
    }
    const spec = proxySpec(proxy, { trust: this.#usualTrust(this.#cloud.caBundle) });
    const route = { ...this.#context.route, beforeConnect: undefined, paths: [[spec]] };
    return this.#context.dialerFor(route).dial(attempt.signal);
  }

  #usualTrust(caBundle?: string): TlsTrust {
    const { SSL_CERT_FILE: file, SSL_CERT_DIR: folders, NODE_EXTRA_CA_CERTS: extra } = this.#cloud.env;
    const files = [caBundle, extra].filter((path) => path !== undefined);
    return { system: { file, folders: folders?.split(delimiter) }, files };
  }

  #tlsClient(): TlsClient {
    const { caBundle } = this.#cloud;
    try {
      return new TlsClient(caBundle === undefined ? this.#usualTrust() : { files: [caBundle] });
    } catch (error) {
      if (!(error instanceof UnreadableAuthorities)) throw error;
      const remedy = `Check ${caBundle === undefined ? 'NODE_EXTRA_CA_CERTS' : 'custom_ca_bundle and AWS_CA_BUNDLE'}.`;
      throw invalidSetting(undefined, `${error.message}.`, remedy);
    }
  }
}

/** The links below speak of a bastion and of `proxy_url`. */
function reworded(problem: Problem, cloud: Cloud): Problem {
  if (problem.code !== 'proxy') return cloud.unreachable(problem.cause, problem.transient ?? true);
  const remedy = `Check HTTPS_PROXY, and that the proxy lets this machine connect to ${cloud.name}, WebSockets included.`;
  return { ...problem, remedy, bastionSetting: undefined };
}
