import type { Duplex } from 'node:stream';
import { domainToASCII } from 'node:url';
import { type Address, formatAddress } from '../../model/address.ts';
import { printable } from '../../system/printable.ts';
import { type ProxyCredentials, exchange, ProxyRefusal } from './exchange.ts';

export async function httpConnect(
  stream: Duplex,
  target: Address,
  credentials?: ProxyCredentials,
): Promise<void> {
  const host = /^[!-~]+$/.test(target.host) ? target.host : domainToASCII(target.host.replace(/\s/g, '%'));
  if (host === '') throw new ProxyRefusal('forbidden', 'cannot be asked for a name with such characters');
  const authority = formatAddress({ host, port: target.port });
  const lines = [`CONNECT ${authority} HTTP/1.1`, `Host: ${authority}`];
  const token =
    credentials &&
    Buffer.concat([credentials.username, Buffer.from(':'), credentials.password]).toString('base64');
  if (token) lines.push(`Proxy-Authorization: Basic ${token}`);

  const head = (await exchange(stream, Buffer.from(`${lines.join('\r\n')}\r\n\r\n`), headLength)).toString(
    'latin1',
  );
  const [, code, reason = ''] = /^HTTP\/1\.[01] (\d{3})(.*)/.exec(head) ?? [];
  if (code === undefined) throw new ProxyRefusal('protocol', 'does not speak HTTP');
  if (code.startsWith('2')) return;

  const answer = `answered "${printable(code + (token ? reason.replaceAll(token, '[redacted]') : reason), 100)}"`;
  if (code === '407' || code === '401') throw new ProxyRefusal('credentials', answer);
  const mayPass = ['408', '429', '500', '502', '503', '504'].includes(code);
  throw new ProxyRefusal(mayPass ? 'unreachable' : 'forbidden', answer);
}

function headLength(received: Buffer): number | undefined {
  const text = received.toString('latin1');
  if (!'HTTP/'.startsWith(text.slice(0, 5))) return received.length;
  const end = /\r?\n\r?\n/.exec(text);
  return end ? end.index + end[0].length : undefined;
}
