// What the API server's refusals mean.
import type { IncomingHttpHeaders } from 'node:http';
import type { Problem } from '../../model/problem.ts';
import { printable } from '../../system/printable.ts';
import { redact } from '../../system/redact.ts';
import { type Credential, describeSecrets } from './credentials.ts';
import { KUBERNETES, type KubernetesSpec } from './spec.ts';

/** The API server's name for a caller that has not logged in, and Rancher's, whose quotes may be escaped. */
const NOBODY = /User \\?"system:(anonymous|unauthenticated)\\?"/;

interface HttpAnswer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: string | Buffer;
}

/** An answer other than the one that was asked for. */
export class ApiRefusal extends Error {
  readonly status: number;
  readonly retryAfter: string | undefined;
  readonly credential: Credential;

  constructor({ status, headers, body }: HttpAnswer, credential: Credential) {
    const { token } = credential.secrets;
    super(
      printable(redact(messageIn(String(body)).slice(0, 20_000), token === undefined ? [] : [token]), 500),
    );
    this.status = status;
    this.retryAfter = headers['retry-after'];
    this.credential = credential;
  }

  /** A server that takes none of the credentials may treat the request as one without any. */
  get isOfLogin(): boolean {
    return this.status === 401 || (this.status === 403 && NOBODY.test(this.message));
  }

  get isOfRole(): boolean {
    return this.status === 403 && LACKING.test(this.message);
  }
}

function messageIn(body: string): string {
  try {
    const { message } = JSON.parse(body) as { message?: unknown };
    return typeof message === 'string' ? message : body;
  } catch {
    return body;
  }
}

const LACKING =
  /User "(.*?)" cannot (\w+) resource "(.+?)" in API group "(.*?)"(?: in the namespace "(.+?)")?/;

export function problemOfRefusal(refusal: ApiRefusal, spec: KubernetesSpec): Problem {
  const { status, message } = refusal;
  if (refusal.isOfLogin) return loginRefused(refusal, spec);
  if (status === 403) return forbidden(message);
  const mayPass = status === 429 || status >= 500;
  return {
    code: 'cluster-unreachable',
    cause: `${spec.server} answered with the status ${status}${message && `: ${message}`}`.replace(
      /\.?$/,
      '.',
    ),
    remedy: mayPass
      ? 'Check the health of the cluster. If it is still starting, raise connect_timeout.'
      : 'Check that this is the URL of the API server, and that any proxy in front of it passes WebSockets.',
    bastionSetting: [KUBERNETES],
    transient: mayPass,
  };
}

function loginRefused({ credential }: ApiRefusal, { server, login }: KubernetesSpec): Problem {
  const sent =
    describeSecrets(credential.secrets) || (login.basic === undefined ? undefined : 'the password');
  const isHttp = server.startsWith('http:');
  const renew = login.exec
    ? `${login.exec.command.label} gave it. Check that it is logged in to the right account, and that the cluster admits that identity.`
    : 'It may have expired, or be for another cluster. Get a new one, or use `exec`, whose credentials are renewed.';
  const supply = isHttp
    ? 'Credentials are never sent without TLS, so use an https:// URL.'
    : "Set `token`, `exec`, or `client_certificate` and `client_key`, or give the kubeconfig's context a user.";
  return {
    code: 'cluster-login-refused',
    stage: 'login',
    cause: sent ? `${server} did not accept ${sent}.` : `${server} wants credentials, and there are none.`,
    remedy: sent ? renew : supply,
    bastionSetting: [KUBERNETES],
  };
}

function forbidden(message: string): Problem {
  const [, user, verb, resource = '', group = '', namespace] = LACKING.exec(message) ?? [];
  if (user === undefined || verb === undefined) {
    return {
      code: 'cluster-forbidden',
      cause: `The cluster refused: ${message}`,
      remedy: "Ask the cluster's administrator to allow it.",
    };
  }
  const isForward = resource === 'pods/portforward';
  const verbs = JSON.stringify(isForward ? ['get', 'create'] : [verb]).replaceAll(',', ', ');
  const rule = `{apiGroups: ["${group}"], resources: ["${resource}"], verbs: ${verbs}}`;
  const unlikeKubectl =
    isForward && verb === 'get' ? ' SPDY was refused on the way, and a WebSocket needs "get".' : '';
  return {
    code: 'cluster-forbidden',
    cause: `The user "${user}" lacks the verb "${verb}" on "${resource}"${namespace ? ` in the namespace "${namespace}"` : ''}.`,
    remedy: `Add the rule ${rule} to a role of that user.${unlikeKubectl}`,
  };
}
