import { isIPv4, isIPv6 } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Address } from '../../model/address.ts';
import { ipBytes } from '../../model/ip-bytes.ts';
import { type ProxyCredentials, exchange, ProxyRefusal } from './exchange.ts';

// RFC 1928 and RFC 1929.
const VERSION = 5;
const NO_LOGIN = 0;
const PASSWORD_LOGIN = 2;
const CONNECT = 1;
const IPV4 = 1;
const NAME = 3;
const IPV6 = 4;
const FAILURES: readonly (readonly [ProxyRefusal['kind'], string])[] = [
  ['unreachable', 'general failure'],
  ['forbidden', 'not allowed by its rules'],
  ['unreachable', 'network unreachable'],
  ['unreachable', 'host unreachable'],
  ['unreachable', 'connection refused'],
  ['unreachable', 'timed out'],
  ['forbidden', 'command not supported'],
  ['forbidden', 'address type not supported'],
];

/** Names go to the proxy unresolved. */
export async function socks5Connect(
  stream: Duplex,
  target: Address,
  credentials?: ProxyCredentials,
): Promise<void> {
  const methods = credentials ? [NO_LOGIN, PASSWORD_LOGIN] : [NO_LOGIN];
  const [version, method] = await exchange(stream, Buffer.of(VERSION, methods.length, ...methods), () => 2);
  if (version !== VERSION) throw new ProxyRefusal('protocol', 'does not speak SOCKS5');
  if (method === PASSWORD_LOGIN && credentials) {
    const login = Buffer.concat([Buffer.of(1), counted(credentials.username), counted(credentials.password)]);
    const [, status] = await exchange(stream, login, () => 2);
    if (status !== 0) throw new ProxyRefusal('credentials', 'refused the user name and password');
  } else if (method !== NO_LOGIN) {
    throw new ProxyRefusal(
      'credentials',
      credentials ? 'wants a login other than by password' : 'wants a login',
    );
  }

  const port = Buffer.of(target.port >> 8, target.port & 0xff);
  const request = Buffer.concat([Buffer.of(VERSION, CONNECT, 0), encodeHost(target.host), port]);
  const [, status = 0] = await exchange(stream, request, replyLength);
  if (status === 0) return;
  const [kind, reason] = FAILURES[status - 1] ?? ['forbidden', `failure ${status}`];
  throw new ProxyRefusal(kind, `answered "${reason}"`);
}

function replyLength([, status, , type, nameLength]: Buffer): number | undefined {
  // Some proxies hang up without finishing a failure's reply.
  if (status !== undefined && status !== 0) return 2;
  if (nameLength === undefined) return undefined;
  if (type === NAME) return 7 + nameLength;
  return type === IPV6 ? 22 : 10;
}

function counted(bytes: Buffer): Buffer {
  if (bytes.length > 255)
    throw new ProxyRefusal('protocol', 'cannot be sent a name or password of more than 255 bytes');
  return Buffer.concat([Buffer.of(bytes.length), bytes]);
}

function encodeHost(host: string): Buffer {
  if (isIPv4(host)) return Buffer.of(IPV4, ...ipBytes(host));
  if (!isIPv6(host) || host.includes('%'))
    return Buffer.concat([Buffer.of(NAME), counted(Buffer.from(host))]);
  return Buffer.of(IPV6, ...ipBytes(host));
}
