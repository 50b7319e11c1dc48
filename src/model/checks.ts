// Each check is given a tidied value, and returns what is wrong and the remedy, or undefined. None repeats
// its input, which may be a secret in the wrong attribute. An empty string passes, since it counts as not set.
import { isIPv6 } from 'node:net';
import { isPort } from './address.ts';
import { LIMITS } from './limits.ts';
import { parseDuration } from './duration.ts';
import { describeStray } from './tidy.ts';
import { HOST_KEY_POLICIES } from './bastion-settings.ts';

export { checkCertificate, checkHostKey, checkPath, checkPrivateKey, tidyHostKey } from './key-checks.ts';

const LONGEST_NAME = 1024;
const PROXY_SCHEMES = ['http:', 'https:', 'socks5:', 'socks5h:'];

/** Node's test compiles a large regular expression, which a plain name should not pay for at each start. */
export function isIpv6Address(host: string): boolean {
  return host.includes(':') && isIPv6(host);
}

export function withoutBrackets(host: string): string {
  return host.startsWith('[') && host.endsWith(']') && isIPv6(host.slice(1, -1)) ? host.slice(1, -1) : host;
}

/** No shell, option parser or glob gives such a word a meaning, inside quotes or out. */
export function isPlainName(text: string): boolean {
  // Compiling the class of all letters would add milliseconds to each start, so only names that need it pay.
  const ascii = /^[ -~]*$/.test(text) ? text : text.replace(new RegExp('[\\p{L}\\p{M}\\p{N}]', 'gu'), 'a');
  return /^\w[\w.:@+-]*$/.test(ascii);
}

export function checkHostname(text: string): string | undefined {
  if (text === '' || isIpv6Address(withoutBrackets(text))) return undefined;
  if (text.length > LONGEST_NAME) return `A host name has at most ${LONGEST_NAME} characters.`;
  if (text.includes('://')) return 'This is a URL. Give the host name alone, such as "bastion.example.com".';
  if (text.includes('@')) return 'The host name holds an "@". Give the user in username.';
  if (/^([^:]*|\[.*\]):\d+$/.test(text)) return 'The host name ends with a port. Give the port in port.';
  if (text.startsWith('-')) return 'The host name would read as an option. Remove the leading "-".';
  // What ssh refuses, and characters that cannot be seen.
  const stray = describeStray(text, /[\s\p{Cc}\u200b-\u200f'`"$\\;&<>|(){},]/u);
  return stray && `The host name holds ${stray}, which no host name or ssh_config alias may. Remove it.`;
}

/** Reads `host`, `host:port` or `[address]:port`. */
export function splitHostAndPort(text: string): { hostname: string; port?: number } {
  const [, hostname = text.trim(), port] = /^([^:]*|\[.*\]):(\d+)$/.exec(text.trim()) ?? [];
  return port === undefined ? { hostname } : { hostname, port: Number(port) };
}

export function checkFallbacks(entries: readonly string[]): string | undefined {
  if (entries.length > LIMITS.fallbacks) return `There may be at most ${LIMITS.fallbacks} fallbacks.`;
  for (const [index, { hostname, port = 22 }] of entries.map(splitHostAndPort).entries()) {
    const flaw =
      hostname === '' ? 'It names no host. Leave it out.' : (checkHostname(hostname) ?? checkPort(port));
    if (flaw) return `Element ${index} is not valid. ${flaw}`;
  }
  return undefined;
}

/**
 * An alias may hold more than a host name, such as a slash. In a command or a file's name, it must still mean
 * nothing to a shell or a glob, and lead to no other folder.
 */
export function isInertHost(text: string): boolean {
  return !/[*?[\]!^]|^[~#=/]|%.*%|(?:^|\/)\.\.(?:\/|$)/.test(text);
}

/** As permissive as ssh, for names such as `DOMAIN\user`. Those that go into a command must be plainer. */
export function checkUsername(text: string): string | undefined {
  if (text.length > LONGEST_NAME) return `A user name has at most ${LONGEST_NAME} characters.`;
  if (/(^|\s)-/.test(text)) return 'The user name would read as an option. Remove the leading "-".';
  if (text.endsWith('\\')) return 'A user name may not end in a backslash. Remove it.';
  const stray = describeStray(text, /[\p{Cc}'`";&<>|(){}]/u);
  return stray && `The user name holds ${stray}, which it may not hold. Remove it.`;
}

export function checkPort(port: number): string | undefined {
  return isPort(port) ? undefined : 'A port is a whole number from 1 to 65535.';
}

export function checkHostKeyPolicy(text: string): string | undefined {
  if (text === '' || HOST_KEY_POLICIES.some((policy) => policy === text)) return undefined;
  return 'The policy must be "remember", "accept-new", "strict" or "insecure".';
}

export function checkProxyUrl(text: string): string | undefined {
  if (text === '') return undefined;
  const [, scheme] = /^([a-z][a-z\d]{0,9}:)\/\//i.exec(text) ?? [];
  if (!text.includes('://')) return 'The URL has no scheme. Start it with http://, https:// or socks5://.';
  if (scheme === undefined || !PROXY_SCHEMES.includes(scheme.toLowerCase()))
    return "The URL's scheme is not supported. Use http://, https:// or socks5://.";
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url?.hostname || url.port === '0') {
    return (
      "The URL's host or port is not valid. After the scheme, write [user:password@]host[:port], " +
      'with urlencode() around the user and the password.'
    );
  }
  if (!['', '/'].includes(url.pathname + url.search + url.hash)) {
    return 'The URL of a proxy has no path or query. Remove it, or put urlencode() around the password.';
  }
  try {
    decodeURIComponent(`${url.username}:${url.password}`);
    return undefined;
  } catch {
    return 'The user or password holds a "%" that starts no escape. Put urlencode() around it.';
  }
}

export function checkDuration(text: string): string | undefined {
  if (text === '' || parseDuration(text) !== undefined) return undefined;
  if (/^\d+(?:\.\d+)?$/.test(text)) return 'The duration has no unit. Add ms, s, m or h, as in "30s".';
  if (text.replace(/\d+(?:\.\d{1,9})?(?:ms|s|m|h)/g, '') === '')
    return 'The duration is longer than 24 days.';
  return 'This is not a duration. Write a number and a unit (ms, s, m or h), such as "30s" or "1m30s".';
}

export function checkPositiveDuration(text: string): string | undefined {
  return parseDuration(text) === 0 ? 'The duration must be above zero, such as "30s".' : checkDuration(text);
}

/** An empty list passes, so that a module can pass on a variable whose default is `[]`. */
export function checkCommand(argv: readonly string[]): string | undefined {
  if (argv[0]?.trim() === '') return 'The first element is empty. It must name the program to run.';
  if (argv.some((word) => word.includes('\0'))) return 'An argument holds a NUL character. Remove it.';
  if (argv.length === 1 && /^[^\s/\\]+\s|\s[-%]/.test(argv[0] ?? '')) {
    return 'No shell splits this command. Give each argument as an element of its own, such as ["nc", "%h", "%p"].';
  }
  return undefined;
}

export function checkCommandEnv(env: Readonly<Record<string, string>>): string | undefined {
  for (const [name, value] of Object.entries(env)) {
    if (!/^[^=\0]+$/.test(name)) return 'The name of a variable is empty or holds "=" or NUL. Rename it.';
    if (value.includes('\0')) return 'The value of a variable holds a NUL character. Remove it.';
  }
  return undefined;
}
