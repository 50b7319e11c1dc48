import type { Attempt } from '../../dial/attempt.ts';
import type { Leg } from '../../dial/leg.ts';
import type { Link, Stream } from '../../dial/link.ts';
import { type Address, formatAddress, formatTarget, type Target } from '../../model/address.ts';
import { JumphostError, type Problem } from '../../model/problem.ts';
import { httpConnect } from './http-connect.ts';
import { type ProxyCredentials, ProxyRefusal } from './exchange.ts';
import { socks5Connect } from './socks5.ts';
import type { ProxySpec } from './spec.ts';

const DEFAULT_PORTS: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

const REMEDIES: Readonly<Record<ProxyRefusal['kind'], string>> = {
  certificate:
    "Use the name on the proxy's certificate, and name its authority's file in SSL_CERT_FILE. A kubeconfig's `proxy-url` is checked against the cluster's own authority and `tls-server-name`, as in kubectl.",
  credentials:
    'Put the right user and password in proxy_url, as scheme://user:password@host:port, with special characters percent-encoded.',
  forbidden: "Have the proxy's rules allow this host and port. Many allow only port 443.",
  protocol: 'Check the scheme, host and port in proxy_url.',
  unreachable:
    'Check the name and port of the first hop as the proxy sees them, and that its firewall admits the proxy.',
};

/** The proxy is asked anew for each connection, so there is nothing to establish or to close. */
export function proxyLeg(spec: ProxySpec): Leg {
  return {
    establish: (below) =>
      Promise.resolve({
        name: spec.name,
        connect: (target, attempt) => connectThroughProxy(spec, below, target, attempt),
        close: () => Promise.resolve(),
      }),
  };
}

async function connectThroughProxy(
  spec: ProxySpec,
  below: Link,
  target: Target,
  attempt: Attempt,
): Promise<Stream> {
  if (!('host' in target)) throw new Error(`A proxy cannot connect to ${formatTarget(target)}.`);
  const url = new URL(spec.url);
  const port = url.port === '' ? (DEFAULT_PORTS[url.protocol] ?? SOCKS_PORT) : Number(url.port);
  const proxy = { host: url.hostname.replace(/^\[|\]$/g, ''), port };
  const problem = ({ kind, message }: ProxyRefusal): Problem => ({
    code: 'proxy',
    stage: 'connect',
    cause: `Asked for ${formatAddress(target)}, the proxy ${url.protocol}//${formatAddress(proxy)} ${message}.`,
    remedy: REMEDIES[kind],
    bastionSetting: ['proxy_url'],
    transient: kind === 'unreachable',
  });

  let stream = await reach(proxy, below, attempt);
  try {
    attempt.waitFor(() => problem(new ProxyRefusal('unreachable', 'did not answer in time')));
    if (url.protocol === 'https:') {
      const { startProxyTls } = await import('./tls.ts');
      stream = await attempt.until(startProxyTls(stream, proxy.host, spec));
    }
    const connect = url.protocol.startsWith('socks') ? socks5Connect : httpConnect;
    await attempt.until(connect(stream, target, credentialsOf(url)));
    return stream;
  } catch (error) {
    stream.destroy();
    throw error instanceof ProxyRefusal ? new JumphostError(problem(error)) : error;
  }
}

function reach(proxy: Address, below: Link, attempt: Attempt): Promise<Stream> {
  const aboutProxy = ({ cause, stage }: Problem): Problem => ({
    code: 'proxy',
    stage,
    cause: `The proxy itself cannot be reached. ${cause}`,
    remedy: REMEDIES.protocol,
    bastionSetting: ['proxy_url'],
    transient: true,
  });
  // Finding the proxy is no stage of the hop beyond it.
  return attempt.part({ reword: aboutProxy, hop: undefined }, (part) => below.connect(proxy, part));
}

function credentialsOf({ username, password }: URL): ProxyCredentials | undefined {
  return username || password
    ? { username: percentDecode(username), password: percentDecode(password) }
    : undefined;
}

/** Unlike decodeURIComponent, it leaves a stray `%` as it is. */
function percentDecode(text: string): Buffer {
  const bytes = text.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return Buffer.from(bytes, 'latin1');
}
