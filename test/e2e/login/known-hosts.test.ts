import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { program } from '../../../scripts/tools/programs.ts';
import { knownHostsName } from '../../../src/legs/ssh/spec.ts';
import { lookUp } from '../../../src/legs/ssh/trust/known-hosts.ts';
import { scratchFile } from '../../support/credentials.ts';
import { generateKey, sshKeygen } from '../../support/keys.ts';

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
