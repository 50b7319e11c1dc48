import { isIP, SocketAddress } from 'node:net';
import { type Address, isPort } from '../../model/address.ts';
import { LIMITS } from '../../model/limits.ts';
import type { PlainRequest } from './http-exchange.ts';
import { formatHead, type Head, parseHead, valuesOf } from './http-head.ts';

export type ProxyProtocol = 'socks5' | 'http';

/** How a request ended, in terms that both protocols can say. */
export type ProxyReply =
  | 'connected'
  | 'not-allowed'
  | 'refused'
  | 'unreachable'
  | 'no-bastion'
  | 'bad-request'
  | 'bad-command'
  | 'bad-address-type'
  | 'too-long';

const REPLIES: Readonly<Record<ProxyReply, { socks5: number; http: string }>> = {
  connected: { socks5: 0, http: '200 Connection Established' },
  'not-allowed': { socks5: 2, http: '403 Forbidden' },
  refused: { socks5: 5, http: '502 Bad Gateway' },
  unreachable: { socks5: 4, http: '502 Bad Gateway' },
  'no-bastion': { socks5: 3, http: '503 Service Unavailable' },
  'bad-request': { socks5: 1, http: '400 Bad Request' },
  'bad-command': { socks5: 7, http: '400 Bad Request' },
  'bad-address-type': { socks5: 8, http: '400 Bad Request' },
  'too-long': { socks5: 1, http: '431 Request Header Fields Too Large' },
};

const SOCKS = { version: 5, noAuthentication: 0, noMethod: 0xff, connect: 1, ipv4: 1, name: 3, ipv6: 4 };
const HOST_NAME = /^[\w.-]{1,255}$/;
const PLAIN_REQUEST = /^(?!CONNECT )([A-Z-]+) [hH][tT][tT][pP]:\/\/([^\s/?]+)([/?][^ \r]*)? (HTTP\/1\.[01])$/;
const AUTHORITY = /^(?:\[([^\]]*:[^\]]*)\]|([^:]+))(?::(\d{1,5}))?$/;

export function replyFor(protocol: ProxyProtocol, outcome: ProxyReply): Buffer {
  const { socks5, http } = REPLIES[outcome];
  if (protocol === 'socks5') return Buffer.from([SOCKS.version, socks5, 0, SOCKS.ipv4, 0, 0, 0, 0, 0, 0]);
  const headers = outcome === 'connected' ? '' : 'Connection: close\r\nContent-Length: 0\r\n';
  return Buffer.from(`HTTP/1.1 ${http}\r\n${headers}\r\n`);
}

/** `answer` is all that the client is owed so far; it only ever grows as more bytes arrive. */
export type Greeting = { readonly answer: Buffer } & (
  | { readonly state: 'incomplete' | 'rejected' }
  | {
      readonly state: 'complete';
      readonly protocol: ProxyProtocol;
      readonly target: Address;
      readonly length: number;
      /** Set if the client asked for a URL, and not for a connection. */
      readonly request?: PlainRequest;
    }
);

const NOTHING = Buffer.alloc(0);

function rejected(protocol: ProxyProtocol, outcome: ProxyReply, answer: Buffer = NOTHING): Greeting {
  return { state: 'rejected', answer: Buffer.concat([answer, replyFor(protocol, outcome)]) };
}

function isTarget({ host, port }: Address): boolean {
  return isPort(port) && (HOST_NAME.test(host) || (isIP(host) === 6 && !host.includes('%')));
}

function socksHost(type: number, field: Buffer): string {
  if (type === SOCKS.ipv4) return field.join('.');
  if (type === SOCKS.name) return field.toString('latin1', 1);
  const address = field.toString('hex').replace(/(.{4})(?!$)/g, '$1:');
  return new SocketAddress({ address, family: 'ipv6' }).address;
}

function parseSocks(bytes: Buffer): Greeting {
  const start = 2 + (bytes[1] ?? 0);
  if (bytes.length < start) return { state: 'incomplete', answer: NOTHING };
  if (!bytes.subarray(2, start).includes(SOCKS.noAuthentication)) {
    return { state: 'rejected', answer: Buffer.from([SOCKS.version, SOCKS.noMethod]) };
  }
  const answer = Buffer.from([SOCKS.version, SOCKS.noAuthentication]);
  const [version, command, , type, nameLength] = bytes.subarray(start);
  if (type === undefined || nameLength === undefined) return { state: 'incomplete', answer };
  if (version !== SOCKS.version) return rejected('socks5', 'bad-request', answer);
  if (command !== SOCKS.connect) return rejected('socks5', 'bad-command', answer);
  const hostLength = { [SOCKS.ipv4]: 4, [SOCKS.name]: 1 + nameLength, [SOCKS.ipv6]: 16 }[type];
  if (hostLength === undefined) return rejected('socks5', 'bad-address-type', answer);

  const hostEnd = start + 4 + hostLength;
  if (bytes.length < hostEnd + 2) return { state: 'incomplete', answer };
  const target = {
    host: socksHost(type, bytes.subarray(start + 4, hostEnd)),
    port: bytes.readUInt16BE(hostEnd),
  };
  if (!isTarget(target)) return rejected('socks5', 'bad-request', answer);
  return { state: 'complete', protocol: 'socks5', target, length: hostEnd + 2, answer };
}

function parseHttp(bytes: Buffer): Greeting {
  const text = bytes.toString('latin1', 0, LIMITS.proxyGreetingBytes);
  // Neither protocol starts otherwise. SOCKS4 and TLS clients learn that now, not at the deadline.
  if (!/^[A-Z]/.test(text)) return rejected('http', 'bad-request');
  const head = parseHead(text);
  if (!head) {
    const full = text.length === LIMITS.proxyGreetingBytes;
    return full ? rejected('http', 'too-long') : { state: 'incomplete', answer: NOTHING };
  }
  const complete = { state: 'complete', protocol: 'http', length: head.length, answer: NOTHING } as const;
  const [, tunnelled] = /^CONNECT (\S+) HTTP\/1\.[01]$/.exec(head.firstLine) ?? [];
  const [, method, authority = '', path = '', version] = PLAIN_REQUEST.exec(head.firstLine) ?? [];
  const [, ipv6, name, port = tunnelled ? '' : '80'] = AUTHORITY.exec(tunnelled ?? authority) ?? [];
  const target = { host: ipv6 ?? name ?? '', port: Number(port) };
  if (!isTarget(target)) return rejected('http', 'bad-request');
  if (tunnelled) return { ...complete, target };

  const bodyBytes = bodyBytesOf(head);
  if (bodyBytes === undefined) return rejected('http', 'bad-request');
  const added = [
    ...(valuesOf(head, 'host').length > 0 ? [] : [`Host: ${authority}`]),
    `Connection: ${valuesOf(head, 'connection').find((value) => /upgrade/i.test(value)) ?? 'close'}`,
  ];
  const firstLine = `${method} ${path.startsWith('/') ? '' : '/'}${path} ${version}`;
  return { ...complete, target, request: { head: formatHead(firstLine, head, added), bodyBytes } };
}

/** Undefined if the target might find another end of the request than the proxy does. */
function bodyBytesOf(head: Head): PlainRequest['bodyBytes'] | undefined {
  const [lengths, codings] = [valuesOf(head, 'content-length'), valuesOf(head, 'transfer-encoding')];
  if (lengths.length + codings.length > 1 || !head.fields.every((field) => /^[!-9;-~]+:.*$/.test(field)))
    return undefined;
  if (codings[0] !== undefined) return /(^|[ ,])chunked$/i.test(codings[0]) ? 'chunked' : undefined;
  const [length = '0'] = lengths;
  return /^\d{1,15}$/.test(length) ? Number(length) : undefined;
}

/** Reads all the bytes that a client has sent so far, as SOCKS5 or as HTTP. */
export function parseGreeting(bytes: Buffer): Greeting {
  if (bytes.length === 0) return { state: 'incomplete', answer: NOTHING };
  return bytes[0] === SOCKS.version ? parseSocks(bytes) : parseHttp(bytes);
}
