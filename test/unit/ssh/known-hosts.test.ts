import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { program } from '../../../scripts/tools/programs.ts';
import { knownHostsName } from '../../../src/legs/ssh/spec.ts';
import { hostField, lookUp } from '../../../src/legs/ssh/trust/known-hosts.ts';
import { scratchFile } from '../../support/credentials.ts';
import { generateKey, sshKeygen } from '../../support/keys.ts';

const seeded = { seed: 4, numRuns: 300 };
const HOSTS = ['bastion', 'Bastion.Example.com', 'db.example.com', '10.0.0.1', '10.0.0.12', '::1'];
const NAMES = HOSTS.flatMap((host) => [knownHostsName(host, 22), knownHostsName(host, 2222)]);
const PATTERNS = [
  ...NAMES,
  '*',
  '*.example.com',
  'BASTION',
  'b?stion*',
  '10.0.0.?',
  '[*]:2222',
  '[10.0.*]:*',
  '*.*.*',
  '',
];

let key: string;
let keygen: string;
beforeAll(async () => {
  key = (await generateKey()).publicKey;
  keygen = await program('ssh-keygen');
});

function foundBySshKeygen(file: string, name: string) {
  const { stdout } = spawnSync(keygen, ['-F', name, '-f', file], { encoding: 'utf8' });
  const roles = { '': 'host', CA: 'authority', REVOKED: 'revoked' };
  return [...stdout.matchAll(/^# Host .* found: line (\d+) ?(\w*)/gm)].map(([, line, mark]) => ({
    line: Number(line),
    role: roles[mark],
  }));
}

function expectAgreement(file: string): number {
  const found = NAMES.map((name) => {
    const ours = lookUp(readFileSync(file, 'utf8'), name).map(({ line, role }) => ({ line, role }));
    expect({ name, found: ours }).toEqual({ name, found: foundBySshKeygen(file, name) });
    return ours;
  });
  return found.flat().length;
}

test('1,000 random lines are looked up as ssh-keygen -F looks them up', () => {
  const pattern = fc
    .tuple(fc.constantFrom('', '', '', '!'), fc.constantFrom(...PATTERNS))
    .map((parts) => parts.join(''));
  const line = fc.tuple(
    fc.constantFrom('', '', '', '  ', '\t', '#', '@cert-authority ', '@revoked ', '@other ', '\n'),
    fc.array(pattern, { minLength: 1, maxLength: 4 }).map((patterns) => patterns.join(',') || 'other'),
    fc.constantFrom(' ', '\t', '   '),
    fc.constant(key),
    fc.constantFrom('\n', '\r\n', ' a comment\n', ' \n'),
  );
  const text = fc.sample(line, { seed: 4, numRuns: 1000 }).flat().join('');
  expect(expectAgreement(scratchFile(text))).toBeGreaterThan(500);
});

test('so are hashed names', async () => {
  const file = scratchFile(NAMES.map((name) => `${name},other ${key}\n`).join(''));
  await sshKeygen('-H', '-f', file);
  expect(readFileSync(file, 'utf8')).not.toContain('example');
  expect(expectAgreement(file)).toBe(NAMES.length);
});

test('a recorded name matches itself and nothing else, whatever it holds', () => {
  const name = fc.string({ unit: fc.constantFrom(...'ab*?!,@#|[]: \n'), minLength: 1, maxLength: 4 });
  const onlyItself = (recorded: string, other: string) => {
    const text = `${hostField(recorded)} ${key}\n`;
    expect(lookUp(text, recorded)).toHaveLength(1);
    expect(lookUp(text, other)).toHaveLength(other === recorded ? 1 : 0);
  };
  fc.assert(fc.property(name, name, onlyItself), seeded);
});

test('no rubbish hides the line after it', () => {
  const word = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('*', '|1|', '|1|a|b', '@revoked', 'ssh-ed25519', 'AAAA', ' ', key.slice(0, 40)),
  );
  fc.assert(
    fc.property(
      fc.array(word),
      (words) => lookUp(`${words.join(' ')}\nbastion ${key}`, 'bastion').length === 1,
    ),
    seeded,
  );
});

test('a huge file and a pattern made to be slow are got through', () => {
  const text = `${`other ${key}\n`.repeat(200_000)}${'*a'.repeat(100_000)}b ${key}\n${'a'.repeat(250)} ${key}`;
  expect(lookUp(text, 'a'.repeat(250))).toMatchObject([{ line: 200_002 }]);
});
