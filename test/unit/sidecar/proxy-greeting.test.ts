import { SocketAddress } from 'node:net';
import fc from 'fast-check';
import { LIMITS } from '../../../src/model/limits.ts';
import { BodyScanner } from '../../../src/sidecar/kinds/http-exchange.ts';
import { parseGreeting } from '../../../src/sidecar/kinds/proxy-greeting.ts';

const SEEDED = { seed: 7, numRuns: 500 };
const bytes = (length) => fc.uint8Array({ minLength: length, maxLength: length }).map(Buffer.from);
const ipv6Text = (raw) =>
  new SocketAddress({ address: raw.toString('hex').match(/.{4}/g).join(':'), family: 'ipv6' }).address;

const hosts = fc.oneof(
  fc.domain().map((name) => ({ host: name, inUrl: name, field: [3, name.length, ...Buffer.from(name)] })),
  bytes(4).map((raw) => ({ host: raw.join('.'), inUrl: raw.join('.'), field: [1, ...raw] })),
  bytes(16).map((raw) => ({ host: ipv6Text(raw), inUrl: `[${ipv6Text(raw)}]`, field: [4, ...raw] })),
);
const greetings = fc
  .tuple(hosts, fc.integer({ min: 1, max: 65535 }), fc.boolean(), fc.uint8Array({ maxLength: 5 }))
  .map(([{ host, inUrl, field }, port, socks, methods]) => ({
    target: { host, port },
    protocol: socks ? 'socks5' : 'http',
    wire: socks
      ? Buffer.from([5, methods.length + 1, ...methods, 0, 5, 1, 0, ...field, port >> 8, port & 255])
      : Buffer.from(`CONNECT ${inUrl}:${port} HTTP/1.1\r\nHost: ${inUrl}\r\n\r\n`),
  }));

test('a greeting is incomplete until its last byte, and takes nothing that follows it', () => {
  fc.assert(
    fc.property(greetings, fc.uint8Array(), fc.nat(), ({ wire, target, protocol }, payload, cut) => {
      expect(parseGreeting(wire.subarray(0, cut % wire.length)).state).toBe('incomplete');
      expect(parseGreeting(Buffer.concat([wire, payload]))).toMatchObject({
        state: 'complete',
        protocol,
        target,
        length: wire.length,
      });
    }),
    SEEDED,
  );
});

test('any bytes give a verdict that more bytes do not change, and only ever a sane target', () => {
  const damaged = fc
    .tuple(greetings, fc.nat(), fc.nat(255))
    .map(([{ wire }, at, byte]) => Buffer.from(wire.with(at % wire.length, byte)));
  fc.assert(
    fc.property(fc.oneof(damaged, fc.uint8Array().map(Buffer.from)), fc.nat(), (input, cut) => {
      const [early, late] = [
        parseGreeting(input.subarray(0, cut % (input.length + 1))),
        parseGreeting(input),
      ];
      if (early.state !== 'incomplete') expect(late).toEqual(early);
      expect(late.answer.subarray(0, early.answer.length)).toEqual(early.answer);
      if (late.state === 'rejected') expect(late.answer.length).toBeGreaterThan(0);
      if (late.state === 'complete')
        expect(`${late.target.host} ${late.target.port}`).toMatch(/^[\w.:-]+ [1-9]\d*$/);
    }),
    { ...SEEDED, numRuns: 3000 },
  );
});

test('nothing stays incomplete at the limit', () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 8 }), fc.nat(255), (start, filler) => {
      const input = Buffer.concat([start, Buffer.alloc(LIMITS.proxyGreetingBytes, filler)]);
      expect(parseGreeting(input).state).not.toBe('incomplete');
    }),
    SEEDED,
  );
});

test.each([
  ['an unknown address type', [5, 1, 0, 5, 1, 0, 9, 0], 8],
  ['UDP', [5, 1, 0, 5, 3, 0, 1, 0], 7],
  ['a name with a NUL', [5, 1, 0, 5, 1, 0, 3, 2, 97, 0, 0, 80], 1],
  ['port 0', [5, 1, 0, 5, 1, 0, 1, 10, 0, 0, 1, 0, 0], 1],
])('SOCKS5 rejects %s', (_, wire, code) => {
  const { state, answer } = parseGreeting(Buffer.from(wire));
  expect([state, answer[3]]).toEqual(['rejected', code]);
});

test.each([
  ['http://web.internal', 'web.internal', 80, 'GET / '],
  ['HTTP://[fd00::1]:8200?a=http://b/', 'fd00::1', 8200, 'GET /?a=http://b/ '],
])('a request for %s goes to its host', (url, host, port, start) => {
  const { target, request } = parseGreeting(Buffer.from(`GET ${url} HTTP/1.1\r\n\r\n`));
  expect([target, request.head.toString().split('HTTP/1.1')[0]]).toEqual([{ host, port }, start]);
});

test.each([
  'GET https://a/ HTTP/1.1',
  'GET http://allowed.internal@other/ HTTP/1.1',
  'CONNECT a HTTP/1.1',
  'PUT http://a/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked',
  'PUT http://a/ HTTP/1.1\r\nContent-Length: 1, 2',
  'PUT http://a/ HTTP/1.1\r\nContent-Length : 1',
  'PUT http://a/ HTTP/1.1\r\nTransfer-Encoding: gzip',
])('%j has no certain host or end, and is refused', (head) => {
  expect(parseGreeting(Buffer.from(`${head}\r\n\r\n`)).answer.toString()).toMatch(/^HTTP\/1.1 400/);
});

test('a chunked body ends at its last byte, however it arrives', () => {
  const pieces = fc.array(fc.uint8Array({ minLength: 1, maxLength: 40 }));
  fc.assert(
    fc.property(
      pieces,
      fc.constantFrom('', 'Sum: 1\r\n'),
      fc.uint8Array(),
      fc.nat(),
      (chunks, trailer, next, at) => {
        const framed = chunks.flatMap((chunk) => [`${chunk.length.toString(16)};x=1\r\n`, chunk, '\r\n']);
        const body = Buffer.concat([...framed, `0\r\n${trailer}\r\n`].map((part) => Buffer.from(part)));
        const [wire, scanner] = [Buffer.concat([body, next]), new BodyScanner('chunked')];
        const cut = at % wire.length;
        expect(scanner.take(wire.subarray(0, cut)) + scanner.take(wire.subarray(cut))).toBe(body.length);
      },
    ),
    SEEDED,
  );
});
