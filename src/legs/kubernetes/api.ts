import { type IncomingMessage, type OutgoingHttpHeaders, request as httpRequest } from 'node:http';
import type { Attempt } from '../../dial/attempt.ts';
import type { Link, Stream } from '../../dial/link.ts';
import type { Address } from '../../model/address.ts';
import { withoutBrackets } from '../../model/checks.ts';
import { LIMITS } from '../../model/limits.ts';
import { JumphostError, messageOf, type Problem } from '../../model/problem.ts';
import { VERSION } from '../../model/version.ts';
import { abortable } from '../../net/deadline.ts';
import { readBody, requestOver } from '../../net/http.ts';
import { TlsFailure } from '../../net/tls.ts';
import { openWebSocket, UpgradeRefused, type WebSocket } from '../../net/websocket.ts';
import { parseJson } from '../../system/json.ts';
import { printable } from '../../system/printable.ts';
import type { Credential, ClusterCredentials } from './credentials.ts';
import { problemOfRefusal, ApiRefusal } from './refusals.ts';
import type { RetryAfter } from './retry-after.ts';
import { KUBERNETES, type KubernetesSpec } from './spec.ts';

const HEADERS = { 'User-Agent': `terraform-provider-jumphost/${VERSION}`, Accept: 'application/json, */*' };
const SPDY = 'SPDY/3.1';
/** The kubelet sends 32 KiB at a time. */
const MESSAGE_BYTES = 16 * 1024 * 1024;
/** Enough for any error document. */
const REFUSAL_BYTES = 64 * 1024;

/** The request was sent, and no whole answer came. */
export class NoAnswer extends JumphostError {}

/** Requests to an API server over the link below. An unwanted answer rejects with a `Refusal`. */
export class ApiServer {
  readonly #spec: KubernetesSpec;
  readonly #credentials: ClusterCredentials;
  readonly #retryAfter: RetryAfter;
  readonly #below: Link;
  readonly #address: Address;
  readonly #isSecure: boolean;
  #hasConnected = false;

  constructor(spec: KubernetesSpec, credentials: ClusterCredentials, retryAfter: RetryAfter, below: Link) {
    const { protocol, hostname, port } = new URL(spec.server);
    this.#spec = spec;
    this.#credentials = credentials;
    this.#retryAfter = retryAfter;
    this.#below = below;
    this.#isSecure = protocol === 'https:';
    this.#address = { host: withoutBrackets(hostname), port: Number(port || (this.#isSecure ? 443 : 80)) };
  }

  /** `path` may have a query. */
  get<Body extends { readonly kind: string }>(
    path: string,
    kind: Body['kind'],
    attempt: Attempt,
  ): Promise<Body> {
    const url = new URL(this.#spec.server + path);
    return this.#send(attempt, async (stream, credential) => {
      const headers = { ...HEADERS, ...credential.headers };
      const { signal } = attempt;
      const answer = await requestOver(stream, {
        url,
        headers,
        maxBytes: LIMITS.clusterAnswerBytes,
        signal,
      });
      if (answer.status !== 200) throw new ApiRefusal(answer, credential);
      const object = parsed(answer.body) as Partial<Body> | undefined;
      if (object?.kind === kind) return object as Body;
      throw new JumphostError({
        ...this.#unreachable('does not answer as a Kubernetes API server'),
        transient: false,
      });
    });
  }

  /** The socket comes paused. */
  openWebSocket(path: string, protocol: string, attempt: Attempt): Promise<WebSocket> {
    return this.#send(attempt, (stream, credential) =>
      openWebSocket(stream, {
        url: this.#spec.server + path,
        headers: { ...HEADERS, ...credential.headers },
        protocols: [protocol],
        maxMessageBytes: MESSAGE_BYTES,
        skipsMasking: this.#isSecure,
        signal: attempt.signal,
      }).catch((error: unknown) => {
        throw error instanceof UpgradeRefused ? new ApiRefusal(error, credential) : error;
      }),
    );
  }

  /** Gives the connection itself, paused, with what has come of SPDY still to be read. */
  openSpdy(path: string, protocol: string, attempt: Attempt): Promise<Stream> {
    const url = new URL(this.#spec.server + path);
    return this.#send(attempt, async (stream, credential) => {
      const headers = { ...HEADERS, ...credential.headers, 'X-Stream-Protocol-Version': protocol };
      try {
        const answer = await abortable(askForSpdy(stream, url, headers), attempt.signal);
        const { statusCode = 0, headers: given } = answer;
        if (statusCode === 101 && given.upgrade?.toUpperCase() === SPDY) return stream;
        const body = statusCode === 101 ? '' : await abortable(refusalIn(answer), attempt.signal);
        throw new ApiRefusal({ status: statusCode, headers: given, body }, credential);
      } catch (error) {
        stream.destroy();
        throw error;
      }
    });
  }

  /** Credentials may be revoked or expire unannounced, so a refused login is tried once more with new ones. */
  async #send<Result>(
    attempt: Attempt,
    request: (stream: Stream, credential: Credential) => Promise<Result>,
  ): Promise<Result> {
    const heldBefore = this.#credentials.held;
    for (let mayRenew = true; ; mayRenew = false) {
      await this.#retryAfter.passed(attempt);
      const credential = await this.#credentials.current(attempt);
      try {
        return await request(await this.#connect(credential, attempt), credential);
      } catch (error) {
        attempt.signal.throwIfAborted();
        if (!(error instanceof ApiRefusal)) throw this.#explain(error);
        if (error.status === 429 || error.status >= 500) {
          this.#retryAfter.note(error.retryAfter, problemOfRefusal(error, this.#spec));
        }
        if (error.isOfLogin) this.#credentials.discard(credential);
        if (!error.isOfLogin || !mayRenew || credential !== heldBefore) throw error;
      }
    }
  }

  async #connect({ tls }: Credential, attempt: Attempt): Promise<Stream> {
    const isFirst = !this.#hasConnected;
    this.#hasConnected = true;
    const reword = (problem: Problem): Problem => this.#aboutTheWay(problem);
    const plain = await attempt.part({ reword, hop: undefined }, (part) =>
      this.#below.connect(this.#address, part),
    );
    attempt.waitFor(() => this.#unreachable('accepted a connection, but did not answer in time'));
    if (isFirst) attempt.passed('connect');
    if (!this.#isSecure) return plain;
    const { serverName, trust } = this.#spec;
    try {
      const secure = await attempt.until(tls.start(plain, serverName));
      if (isFirst) attempt.passed('certificate', trust.insecure ? 'not checked' : serverName);
      return secure;
    } catch (error) {
      plain.destroy();
      throw error;
    }
  }

  /** To the link below, the API server is the target. */
  #aboutTheWay(problem: Problem): Problem {
    if (problem.code === 'proxy') return { ...problem, bastionSetting: [KUBERNETES] };
    const isOfServer = problem.tunnelSetting === 'target' || problem.hop === undefined;
    if (!isOfServer || problem.code === 'connection-lost') return problem;
    const fromHere = problem.tunnelSetting === undefined;
    return {
      ...problem,
      code: problem.code === 'forwarding-refused' ? problem.code : 'cluster-unreachable',
      remedy: fromHere
        ? 'Check that the cluster is running, and that this machine can reach it. For a private one, set a bastion or `aws_ssm`.'
        : `${problem.remedy} If this machine can reach the API server itself, set \`through = "direct"\`.`,
      tunnelSetting: undefined,
      bastionSetting: [KUBERNETES],
    };
  }

  #explain(error: unknown): JumphostError {
    if (error instanceof JumphostError) return error;
    if (!(error instanceof TlsFailure)) {
      const problem = this.#unreachable(`gave no whole answer: ${printable(messageOf(error))}`);
      return new NoAnswer({ ...problem, transient: !(error instanceof RangeError) });
    }
    if (error.kind !== 'certificate') {
      return new JumphostError({ ...this.#unreachable(error.message), transient: error.kind === 'hung up' });
    }
    return new JumphostError({
      code: 'cluster-certificate',
      stage: 'certificate',
      cause: `${this.#spec.server} ${error.message.replace(/\.?$/, '.')}`,
      remedy:
        "Give the cluster's own authority in `cluster_ca_certificate` or the kubeconfig, and its real URL. If " +
        'the certificate carries another name than the URL, set `tls_server_name`. No credentials were sent.',
      bastionSetting: [KUBERNETES],
    });
  }

  #unreachable(what: string): Problem {
    return {
      code: 'cluster-unreachable',
      cause: `${this.#spec.server} ${what}.`,
      remedy:
        'Check that this is the URL of the API server. If the cluster is still starting, raise connect_timeout.',
      bastionSetting: [KUBERNETES],
      transient: true,
    };
  }
}

function askForSpdy(stream: Stream, url: URL, headers: OutgoingHttpHeaders): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    // `close` always follows.
    stream.on('error', () => undefined);
    if (stream.destroyed) throw stream.errored ?? new Error('The connection was closed.');
    httpRequest({
      createConnection: () => stream,
      method: 'POST',
      path: url.pathname,
      headers: { host: url.host, ...headers, Connection: 'Upgrade', Upgrade: SPDY, 'Content-Length': 0 },
      setHost: false,
    })
      .on('error', reject)
      .once('response', resolve)
      .once('upgrade', (answer, _socket, head) => {
        stream.pause();
        if (head.length > 0) stream.unshift(head);
        resolve(answer);
      })
      .end();
  });
}

/** If the body is cut or too long, the status says enough. */
function refusalIn(answer: IncomingMessage): Promise<string> {
  return readBody(answer, REFUSAL_BYTES).then(String, () => '');
}

function parsed(body: Buffer): unknown {
  try {
    return parseJson(body);
  } catch {
    return undefined;
  }
}
