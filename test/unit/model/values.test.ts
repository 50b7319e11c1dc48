import fc from 'fast-check';
import { allowList } from '../../../src/model/allow-list.ts';
import { parseDuration } from '../../../src/model/duration.ts';
import { matchesGlob } from '../../../src/model/glob.ts';
import { portChoices, tunnelKey } from '../../../src/model/port-choice.ts';
import { overlaps } from '../../../src/model/tunnel.ts';

describe('the choice of a port', () => {
  const bastion = { hostname: 'bastion.example.com', username: 'deploy' };
  const database = { kind: 'forward', target: { host: 'db.internal', port: 5432 } };
  const firstChoice = (...recipe) => portChoices(tunnelKey(...recipe)).next().value;

  test("is the one that users' settings already hold", () => {
    expect(firstChoice(bastion, database, null)).toBe(26097);
    expect(
      firstChoice(
        { ...bastion, port: 2222, via: [{ hostname: 'outer' }] },
        { kind: 'socks', allow: null },
        'blue',
      ),
    ).toBe(28322);
  });

  test('ignores secrets and paths, and follows the hops, the target and the name', () => {
    const key = tunnelKey(bastion, database, null);
    expect(
      tunnelKey({ ...bastion, password: 'x', private_key_file: '/k', via: null, port: null }, database, null),
    ).toBe(key);
    const others = [
      tunnelKey({ ...bastion, username: 'other' }, database, null),
      tunnelKey({ ...bastion, via: [bastion] }, database, null),
      tunnelKey(bastion, { kind: 'forward', target: { host: 'db.internal', port: 5433 } }, null),
      tunnelKey(bastion, database, 'name'),
    ];
    expect(new Set([key, ...others]).size).toBe(5);
  });

  test('goes through the whole range once', () => {
    const ports = [...portChoices('ffffffff')];
    expect([new Set(ports).size, Math.min(...ports), Math.max(...ports)]).toEqual([10000, 20000, 29999]);
  });
});

test.each([
  ['127.0.0.1', 'localhost', true],
  ['127.0.0.1', '::1', true],
  ['127.0.0.1', '0.0.0.0', true],
  ['127.0.0.1', '127.0.0.2', false],
])('a listener on %s rules out one on %s: %s', (one, other, expected) => {
  expect(overlaps({ host: one, port: 1 }, { host: other, port: 1 })).toBe(expected);
  expect(overlaps({ host: one, port: 1 }, { host: other, port: 1, onBastion: 'b:22' })).toBe(false);
});

test.each([
  ['30s', 30_000],
  ['1h1m1.5s250ms', 3_661_750],
  ['0', 0],
  ...['', '30', '-1s', '1 s', '1d', 's', '1s ', '9999h'].map((text) => [text, undefined]),
])('the duration %j is %s ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
});

test('a glob matches what the equal regular expression does', () => {
  const word = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
  fc.assert(
    fc.property(word('a', 'b'), word('a', 'b', '*', '?'), (text, pattern) => {
      const expression = new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`);
      expect(matchesGlob(text, pattern)).toBe(expression.test(text));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test.each([
  [['*.internal'], 'DB.Internal.', true],
  [['*.internal'], 'internal', false],
  [['*.internal'], 'db.internal.example.com', false],
  [['*'], '10.0.0.1', false],
  [['*'], '167772161', false],
  [['*'], '0xa.1', false],
  [['0.0.0.0/0'], 'db.internal', false],
  [['10.0.0.0/8'], '10.255.0.1', true],
  [['10.0.0.0/8'], '11.0.0.1', false],
  [['10.0.0.0/8'], '::ffff:10.0.0.1', true],
  [['::/0'], '::ffff:10.0.0.1', false],
  [['::/0'], '10.0.0.1', false],
  [['fd00::/8', '10.0.0.5'], 'fd12::1', true],
  [['fd00::/8', '10.0.0.5'], '10.0.0.5', true],
  [[], 'db.internal', false],
  [null, 'anything', true],
])('allow = %j admits %s: %s', (entries, host, expected) => {
  expect(allowList(entries)(host)).toBe(expected);
});
