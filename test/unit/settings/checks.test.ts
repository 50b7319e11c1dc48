import fc from 'fast-check';
import * as checks from '../../../src/model/checks.ts';

const {
  checkCertificate,
  checkCommand,
  checkHostKey,
  checkHostname,
  checkPrivateKey,
  checkProxyUrl,
  checkUsername,
} = checks;

test.each([
  [
    checkHostname,
    [
      'bastion.example.com.',
      'i-0abc',
      '10.0.0.1',
      '::1',
      '[fd00::1]',
      'fe80::1%eth0',
      'my_gw+inner',
      'bücher.example',
      'prod/eu=1',
      '+gw#2',
    ],
  ],
  [
    checkUsername,
    ['ec2-user', 'me@corp.example', 'CORP\\me', 'John Doe', 'me:target', 'me#target', 'machine$'],
  ],
  [checkProxyUrl, ['http://proxy', 'https://u:p%40ss@proxy:8443/', 'socks5://[::1]:1080', 'socks5h://proxy']],
  [checkCommand, [['nc', '%h', '%p'], ['/opt/My Tools/connect'], ['sh', '-c', 'nc %h %p'], []]],
  [checks.checkDuration, ['0s', '1m30s']],
  [checks.checkPort, [1, 65535]],
])('%p accepts %j', (check, values) => {
  expect(values.filter((value) => check(value))).toEqual([]);
});

test.each([
  [checkHostname, 'ssh://bastion', 'URL'],
  [checkHostname, 'me@bastion', 'in username'],
  [checkHostname, 'bastion:22', 'in port'],
  [checkHostname, '[::1]:22', 'in port'],
  [checkHostname, 'two\nlines', 'a line break at position 4'],
  [checkHostname, 'a\u200bb', 'U+200B'],
  [checkHostname, '-oProxyCommand', 'option'],
  [checkHostname, 'a$(b)', '"$" at position 2'],
  [checkUsername, '-l', 'option'],
  [checkUsername, 'a;b', 'may not hold'],
  [checkUsername, 'a\nb', 'line break'],
  [checkProxyUrl, 'proxy:3128', 'http://'],
  [checkProxyUrl, 'socks4://proxy', 'socks5://'],
  [checkProxyUrl, 'http://u:1/2@proxy', 'urlencode'],
  [checkProxyUrl, 'http://u:100%@proxy', 'urlencode'],
  [checkCommand, ['nc %h %p'], 'element of its own'],
  [checkCommand, ['', 'x'], 'name the program'],
  [checks.checkHostKeyPolicy, 'no', 'accept-new'],
  [checks.checkDuration, '30', 'unit'],
  [checks.checkDuration, '999h', 'longer than 24 days'],
  [checkHostKey, 'MD5:' + 'ab:'.repeat(15) + 'ab', 'MD5'],
  [checkHostKey, 'SHA256:' + 'a'.repeat(42), '42 characters'],
  [checkHostKey, 'a'.repeat(43), 'lacks the "SHA256:"'],
  [checks.checkPositiveDuration, '0s', 'above zero'],
  [checks.checkPort, 22.5, 'whole number'],
])('%p refuses %j and mentions %j', (check, value, advice) => {
  expect(check(value)).toContain(advice);
});

test('no check throws, or repeats its input', () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('http://', '@', ':', '/', '%', '\n', ' '),
  );
  const text = fc.array(piece, { maxLength: 4 }).map((pieces) => pieces.join(''));
  const ofText = [
    checkCertificate,
    checkHostKey,
    checkHostname,
    checkPrivateKey,
    checkProxyUrl,
    checkUsername,
  ];
  fc.assert(
    fc.property(text, text, (before, after) => {
      const input = `${before}s3cret${after}`;
      expect([...ofText.map((check) => check(input)), checkCommand([input])].join()).not.toContain('s3cret');
    }),
    { seed: 4, numRuns: 1000 },
  );
});
