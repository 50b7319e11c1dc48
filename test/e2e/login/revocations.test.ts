import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { pinnedProgram } from '../../../scripts/tools/programs.ts';
import { certificateOf } from '../../../src/legs/ssh/keys/certificate.ts';
import { parsePublicKeyLine } from '../../../src/legs/ssh/keys/public-key.ts';
import { Krl } from '../../../src/legs/ssh/trust/krl.ts';
import { loadRevocationList } from '../../../src/legs/ssh/trust/revocations.ts';
import { MalformedError, strings } from '../../../src/legs/ssh/wire.ts';
import { certify, scratchFile } from '../../support/credentials.ts';
import { generateKey, type Key } from '../../support/keys.ts';
import { refusal } from '../../support/machine.ts';
import { makeKrl } from '../../support/verdicts/world.ts';

let host: Key;
let authority: Key;
beforeAll(async () => {
  [host, authority] = await Promise.all([generateKey(), generateKey()]);
});

const load = (file: string) => loadRevocationList(file, new AbortController().signal);

test('serial numbers are revoked as ssh-keygen -Q says, in lists, ranges and bitmaps', async () => {
  const serials = [0n, 1n, 7n, 8n, 9n, 16n, 17n, 40n, 1000n, 2n ** 53n + 1n, 2n ** 64n - 1n];
  const signed = await Promise.all(
    serials.map((serial) => certify(host, authority, '-h', '-z', String(serial))),
  );
  const entry = fc.oneof(
    { weight: 6, arbitrary: fc.integer({ min: 1, max: 48 }).map(String) },
    fc.constantFrom('9-16', '17-1000', '41-999', `${2n ** 53n}`, `${2n ** 53n + 1n}`, `${2n ** 64n - 2n}`),
  );
  const keygen = await pinnedProgram('ssh-keygen');
  const seen = new Set();
  for (const entries of fc.sample(fc.array(entry, { minLength: 1, maxLength: 12 }), {
    seed: 4,
    numRuns: 40,
  })) {
    const file = await makeKrl(
      entries.map((serial) => `serial: ${serial}`),
      '-s',
      `${authority.file}.pub`,
    );
    const query = ['-Q', '-f', file, ...signed.map(({ certificateFile }) => certificateFile)];
    const theirs = spawnSync(keygen, query, { encoding: 'utf8' }).stdout.trim().split('\n');
    const list = await load(file);
    const ours = signed.map(({ certificate }) =>
      list.revokesCertificate(certificateOf(parsePublicKeyLine(certificate))),
    );
    expect({ entries, revoked: ours }).toEqual({
      entries,
      revoked: theirs.map((line) => line.endsWith('REVOKED')),
    });
    for (const revoked of ours) seen.add(revoked);
  }
  expect(seen.size).toBe(2);
});

test('a part that the provider does not know stops it, unless that part says it is optional', async () => {
  const krl = readFileSync(await makeKrl([`key: ${host.publicKey}`]));
  const withSection = (type: number, body: Buffer) =>
    load(scratchFile(Buffer.concat([krl, Buffer.of(type), strings(body)])));
  const extension = (critical: number) =>
    Buffer.concat([strings('x@example.com'), Buffer.of(critical), strings('')]);

  expect((await withSection(255, extension(0))).revokesKey(parsePublicKeyLine(host.publicKey))).toBe(true);
  expect((await refusal(withSection(255, extension(1)))).cause).toContain('critical extension');
  expect((await refusal(withSection(77, Buffer.alloc(0)))).cause).toContain('unknown type 77');
});

test('a KRL of 15 MiB of empty parts is refused at its limit', async () => {
  const krl = readFileSync(await makeKrl([`key: ${host.publicKey}`]));
  const emptyListOfSerials = Buffer.of(0x20, 0, 0, 0, 0);
  const section = Buffer.concat([strings('', ''), Buffer.alloc(15 << 20, emptyListOfSerials)]);

  const problem = await refusal(load(scratchFile(Buffer.concat([krl, Buffer.of(1), strings(section)]))));

  expect(problem.cause).toContain('over the limit of 500000 entries');
});

test('a damaged KRL is read or refused, and never crashes', async () => {
  const lines = [
    'serial: 3',
    'serial: 5',
    'serial: 900-2000',
    'serial: 99999',
    'id: x',
    `sha256: ${host.publicKey}`,
  ];
  const krl = readFileSync(await makeKrl(lines, '-s', `${authority.file}.pub`));
  const certificate = certificateOf(
    parsePublicKeyLine((await certify(host, authority, '-h', '-z', '4')).certificate),
  );
  const outcomes = new Set();
  for (let at = 0; at < krl.length; at++) {
    for (const bytes of [krl.subarray(0, at), Buffer.from(krl).fill(0xff, at, at + 1)]) {
      try {
        outcomes.add(new Krl(bytes, 'krl').revokesCertificate(certificate));
      } catch (error) {
        outcomes.add(error instanceof MalformedError ? 'refused' : error);
      }
    }
  }
  expect(outcomes).toEqual(new Set([true, false, 'refused']));
});

test('a list of keys is read however it was saved, and a line that is no key is named', async () => {
  const text = `# Stolen\r\n\r\n  ${host.publicKey} old bastion\r\n`;
  for (const content of [text, `\ufeff${text}`, Buffer.from(`\ufeff${text}`, 'utf16le')]) {
    const list = await load(scratchFile(content));
    expect([host, authority].map(({ publicKey }) => list.revokesKey(parsePublicKeyLine(publicKey)))).toEqual([
      true,
      false,
    ]);
  }
  expect((await refusal(load(scratchFile(`${text}bastion ${host.publicKey}`)))).cause).toContain(
    'line 4 is not a public key',
  );
});
