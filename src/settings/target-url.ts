import { isIP } from 'node:net';
import { type Address, formatAddress, isPort } from '../model/address.ts';
import { describeStray, trimmed } from '../model/tidy.ts';

const DEFAULT_PORTS = new Map(
  Object.entries({
    amqp: 5672,
    amqps: 5671,
    http: 80,
    https: 443,
    ldap: 389,
    ldaps: 636,
    mariadb: 3306,
    mongodb: 27017,
    mqtt: 1883,
    mqtts: 8883,
    mssql: 1433,
    mysql: 3306,
    nats: 4222,
    oracle: 1521,
    postgres: 5432,
    postgresql: 5432,
    redis: 6379,
    rediss: 6379,
    redshift: 5439,
    sqlserver: 1433,
    ssh: 22,
    ws: 80,
    wss: 443,
  }),
);

// Not `new URL`: it would rewrite the parts that `local_url` has to keep as they are.
/** What stands before the host: `https://`, `jdbc:mysql:aurora://`, Oracle's `@`, or SQL Server's `tcp:`. */
const PREFIX =
  /^(?:jdbc:oracle:[a-z]+:@(?:(?:tcps?:)?\/\/)?|(?:[a-z][a-z\d+.-]*:){1,4}\/\/|tcp:(?=[^:,]+,\d))/i;
/** SQL Server writes a comma before the port, and an instance behind a backslash. Oracle adds `:SID`. */
const AUTHORITY = /^(\[[^\]]*\]|[^:,\\]*)(\\[\w$-]+)?(?:([:,])(\d+))?(.*)$/s;
const HOLDS_SECRET =
  /(?:[?&;:]\s*password|;\s*pwd)\s*=|^jdbc:oracle:[a-z]+:[^@]+@|^[^/]*\/\/[^/:]*:\D[^@]*@/i;

export interface TargetUrl {
  readonly target: Address;
  readonly schemePort: number | undefined;
  /** The same URL with only its host and port replaced. */
  at(address: Address): string;
}

/** `postgresql+psycopg2` and `jdbc:aws-wrapper:postgresql` have the port of `postgresql`. */
function defaultPortOf(prefix: string): number | undefined {
  const words = prefix.toLowerCase().split(/[:+]/);
  return words.map((word) => DEFAULT_PORTS.get(word)).find((port) => port !== undefined);
}

function hostFlaw(host: string): string | undefined {
  if (host === '')
    return 'The URL names no host. Write it like "https://api.internal" or "db.internal:5432".';
  if (host.startsWith('['))
    return isIP(host.slice(1, -1)) === 6 ? undefined : 'The brackets in the URL hold no IPv6 address.';
  if (host.startsWith('('))
    return 'This is a connect descriptor. Write it like "jdbc:oracle:thin:@//db.internal:1521/service".';
  if (host.length > 255) return "The URL's host is longer than 255 characters.";
  const stray = describeStray(host, /[^\w.-]/u);
  return stray && `The URL's host holds ${stray}. A host name has only letters, digits and "_.-".`;
}

/** What is wrong with whatever follows the host and its port. */
function leftoverFlaw(authority: string, leftover: string): string {
  if (isIP(authority.replace(/:\d+$/, '')) === 6 || isIP(authority) === 6)
    return 'An IPv6 address needs brackets in a URL, as in "[fd00::1]:5432".';
  if (leftover.includes(','))
    return 'The URL names several hosts. A tunnel leads to one, so give each its own.';
  return 'What follows the URL\'s host is not a port. Write it like "https://api.internal" or "db.internal:5432".';
}

/** Returns what is wrong as text, which never quotes the URL, since it may hold a password. */
export function parseTargetUrl(pasted: string): TargetUrl | string {
  const url = trimmed(pasted);
  const [prefix = ''] = PREFIX.exec(url) ?? [];
  const [, authority = '', rest = ''] = /^([^/?#;]*)(.*)$/s.exec(url.slice(prefix.length)) ?? [];
  // With a semicolon in it, a user's password would look like a host and its properties.
  const mayHoldUser = /^[^/?#=]*@/.test(authority + rest);
  if (mayHoldUser || authority.includes('@') || HOLDS_SECRET.test(url.replace(/\[[\da-f:.]*\]/i, 'host'))) {
    return 'The URL holds a user or a password, which the outputs would print. Give those to the dependent instead.';
  }
  if (/\+srv:\/\/$/i.test(prefix))
    return 'A "+srv" URL names a DNS record, and not a host. Give one of the hosts in that record, with its port.';

  const [, written = '', instance = '', separator, portText, leftover = ''] = AUTHORITY.exec(authority) ?? [];
  const hasSid = /^jdbc:oracle:/i.test(prefix) && /^:[a-z][\w$#.]*$/i.test(leftover);
  const flaw = hostFlaw(written) ?? (leftover && !hasSid ? leftoverFlaw(authority, leftover) : undefined);
  if (flaw) return flaw;
  const control = describeStray(url, /\p{Cc}/u);
  if (control) return `The URL holds ${control}. Remove it.`;
  if (rest.startsWith(';') && /;\s*(?:port|portNumber|serverName)\s*=/i.test(rest))
    return 'A property of the URL names the host or port, and would lead past the tunnel. Write "host:port" instead.';

  if (portText === undefined && (instance !== '' || /^;(?:.*;)?\s*instanceName\s*=/i.test(rest)))
    return "A named instance's port is looked up over UDP, which no tunnel carries. Add the port to the host.";
  const port = portText === undefined ? defaultPortOf(prefix) : Number(portText);
  if (port === undefined)
    return 'The URL has no port, and no scheme with a known one. Add it, as in "db.internal:5432".';
  if (!isPort(port)) return "The URL's port is out of range. Use one from 1 to 65535.";

  const at = (address: Address): string => {
    const local = formatAddress(address).replace(/:(?=\d+$)/, () => instance + (separator ?? ':'));
    return prefix + local + leftover + rest;
  };
  return { target: { host: written.replace(/^\[|\]$/g, ''), port }, schemePort: defaultPortOf(prefix), at };
}
