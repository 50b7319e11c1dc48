import { Duplex } from 'node:stream';
import fc from 'fast-check';
import { Person } from '../../../src/dial/person.ts';
import { Prompter } from '../../../src/legs/ssh/login/prompter.ts';
import { printable, printableLines, quoteLines } from '../../../src/system/printable.ts';
import { httpConnect } from '../../../src/legs/proxy/http-connect.ts';
import { ProxyRefusal } from '../../../src/legs/proxy/exchange.ts';
import { quoteStderr, redact } from '../../../src/system/redact.ts';
import { socks5Connect } from '../../../src/legs/proxy/socks5.ts';

const seeded = { seed: 4, numRuns: 300 };

test('any text becomes one bounded line with no control character', () => {
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii', size: 'large' }));
  fc.assert(
    fc.property(text, (raw) => /^[^\p{Cc}\p{Cf}\u2028]{0,53}$/u.test(printable(raw, 50))),
    seeded,
  );
});

test('any text becomes marked lines with no control character', () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('\x1b[', '\x1b]8;;', '\x9b', '\x07', '\r', '\n', '\x85', '\u2028', '\u202e'),
  );
  const isHarmless = (pieces: string[]) =>
    quoteLines(printableLines(pieces.join(''), 500))
      .split('\n')
      .every((line) => /^ {2}\| [^\p{Cc}\p{Cf}\u2028\u2029]*$/u.test(line));
  fc.assert(fc.property(fc.array(piece), isHarmless), seeded);
});

test.each(['\x07', '\x1b\\'])("a terminal's hyperlink keeps its address", (end) => {
  const text = `Go \x1b]8;id=1;https://sso.example/a?b=c${end}here\x1b]8;;${end}.`;
  expect(printable(text)).toBe('Go https://sso.example/a?b=c here.');
});

test('no secret survives in stderr, even where secrets overlap', () => {
  const secret = fc.string({ unit: fc.constantFrom(...'XYZ'), minLength: 4, maxLength: 8 });
  const hidden = (secrets: string[], gap: string) => !/[XYZ]/.test(quoteStderr(secrets.join(gap), secrets));
  fc.assert(fc.property(fc.array(secret), fc.constantFrom('', ' ', '\n'), hidden), seeded);
  expect(redact('via http://me:hunter2@proxy:3128/', [])).toBe('via http://me:[redacted]@proxy:3128/');
});

test.each([
  ['Password: ', true],
  ['Password for token@code.example.com: ', true],
  ['Mot de passe : ', true],
  ["One-time password (OATH) for `me': ", false],
  ['Verification code: ', false],
  ['Passcode or option (1-3): ', false],
  ['New password: ', false],
  ['Enter PIN: ', false],
  ['Open https://sso.example/passwordless and press Enter: ', false],
])('the password answers "%s": %s', (prompt, expected) => {
  const prompter = new Prompter({ login: { password: 'secret' } }, new Person());
  expect(prompter.asksForPassword({ prompt, echo: false })).toBe(expected);
});

/** A proxy that gives one answer to each request, byte by byte, and hangs up when it has no more. */
function proxyAnswering(...answers: Buffer[]) {
  const requests: Buffer[] = [];
  const stream = new Duplex({
    read() {},
    write(request, _encoding, done) {
      for (const byte of answers[requests.push(request) - 1] ?? []) stream.push(Buffer.of(byte));
      done();
      setImmediate(() => stream.isPaused() || requests.at(-1) !== request || stream.destroy());
    },
  });
  return { stream, requests };
}

test.each([
  ['10.0.0.1', '010a000001'],
  ['db', '03026462'],
  ['2001:db8::1', '0420010db8000000000000000000000001'],
  ['::ffff:10.0.0.1', '0400000000000000000000ffff0a000001'],
])('a SOCKS5 proxy is asked for %s', async (host, encoded) => {
  const { stream, requests } = proxyAnswering(Buffer.of(5, 0), Buffer.from('\x05\0\0\x03\x01x\0\0SSH'));
  await socks5Connect(stream, { host, port: 22 });
  expect(requests[1].toString('hex')).toBe(`050100${encoded}0016`);
  expect(String(stream.read())).toBe('SSH');
});

test('a host name cannot add a header to CONNECT', async () => {
  const { stream, requests } = proxyAnswering();
  await expect(httpConnect(stream, { host: 'a\r\nX-Evil: 1', port: 22 })).rejects.toBeInstanceOf(
    ProxyRefusal,
  );
  expect(requests).toEqual([]);
});

test('any answer of a proxy gives a connection or a refusal', async () => {
  const start = fc.constantFrom('', '\x05\0', '\x05\x02', '\x01\0', 'HTTP/1.1 200 ', 'HTTP/1.0 407 \r\n\r\n');
  const answer = fc
    .tuple(start, fc.uint8Array())
    .map(([text, bytes]) => Buffer.concat([Buffer.from(text), bytes]));
  const credentials = { username: Buffer.from('u'), password: Buffer.from('p') };
  const settles = (connect, answers: Buffer[]) =>
    connect(proxyAnswering(...answers).stream, { host: 'db', port: 22 }, credentials).then(
      () => true,
      (error) => error instanceof ProxyRefusal,
    );
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(httpConnect, socks5Connect),
      fc.array(answer, { maxLength: 3 }),
      settles,
    ),
    seeded,
  );
});
