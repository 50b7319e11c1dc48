// How a program learns where its tunnels are.
import { formatAddress } from '../../model/address.ts';
import { UsageError } from '../command.ts';
import type { TunnelAddress } from '../tunnels/tunnel-address.ts';

type Environment = Readonly<Record<string, string>>;

const FIELDS = ['host', 'port', 'address', 'url', 'tls_server_name'] as const;
const PLACEHOLDER = new RegExp(`\\{(${FIELDS.join('|')})\\}`, 'g');
const OWN_VARIABLE = new RegExp(`^TUNNEL_(\\d+_)?(${FIELDS.join('|').toUpperCase()})$`);

/** Through the bastion, a cloud's SDK would get the bastion's credentials in place of this machine's. */
const METADATA_HOSTS = [
  '169.254.169.254',
  '169.254.170.2',
  '169.254.170.23',
  'fd00:ec2::254',
  'fd00:ec2::23',
  'metadata.google.internal',
];

export function hasPlaceholder(words: readonly string[]): boolean {
  return words.some((word) => word.search(PLACEHOLDER) >= 0);
}

export function fillPlaceholders(words: readonly string[], endpoint: TunnelAddress): string[] {
  return words.map((word) =>
    word.replace(PLACEHOLDER, (placeholder, field: (typeof FIELDS)[number]) => {
      const value = endpoint[field];
      if (value !== null) return String(value);
      throw new UsageError(
        `${endpoint.name} has no ${field}, so ${placeholder} stands for nothing. Use {address}.`,
      );
    }),
  );
}

/** Those of an outer `exec` are dropped, so that no variable names a tunnel that was not asked for. */
export function withTunnelVariables(env: Environment, endpoints: readonly TunnelAddress[]): Environment {
  const inherited = Object.entries(env).filter(([name]) => !OWN_VARIABLE.test(name));
  const added = endpoints.flatMap((endpoint, index) =>
    FIELDS.filter((field) => endpoint[field] !== null).map((field): [string, string] => [
      `TUNNEL_${index === 0 ? '' : `${index + 1}_`}${field.toUpperCase()}`,
      String(endpoint[field]),
    ]),
  );
  return Object.fromEntries([...inherited, ...added]);
}

/** More programs speak HTTP than SOCKS. The `h` of socks5h leaves names to the bastion. */
export function proxyVariables(
  proxy: TunnelAddress,
  endpoints: readonly TunnelAddress[],
  env: Environment,
): Environment {
  const [socks, http] = [`socks5h://${formatAddress(proxy)}`, `http://${formatAddress(proxy)}`];
  const tunnels = endpoints.filter((endpoint) => endpoint !== proxy).map(({ host }) => host);
  const own = [env.no_proxy, env.NO_PROXY].flatMap((list) => list?.split(',') ?? []);
  const direct = own.includes('*')
    ? '*'
    : [...new Set([...own, ...tunnels, ...METADATA_HOSTS])].filter(Boolean).join(',');
  const variables = Object.entries({
    ALL_PROXY: socks,
    HTTP_PROXY: http,
    HTTPS_PROXY: http,
    NO_PROXY: direct,
  });
  return Object.fromEntries(
    variables.flatMap(([name, value]) => [
      [name, value],
      [name.toLowerCase(), value],
    ]),
  );
}
