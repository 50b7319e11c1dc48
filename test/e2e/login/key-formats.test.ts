import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { certificateOf } from '../../../src/legs/ssh/keys/certificate.ts';
import { findPrivateKey, findPublicKey, KeyError } from '../../../src/legs/ssh/keys/key-text.ts';
import { checkPrivateKey } from '../../../src/model/checks.ts';
import { parseKey } from '../../../src/legs/ssh/keys/private-key.ts';
import { fingerprintOf, formatPublicKey, parsePublicKey } from '../../../src/legs/ssh/keys/public-key.ts';
import { isSignedBy, signWith } from '../../../src/legs/ssh/keys/signature.ts';
import { certify, encrypt, scratchFile } from '../../support/credentials.ts';
import { generateKey, type Key, output, sshKeygen, systemProgram } from '../../support/index.ts';

const seeded = { seed: 4, numRuns: 300 };
const passphrase = 'sésame';

async function open(text: string) {
  const key = parseKey(text);
  if (key.state === 'encrypted') return key.unlock(passphrase);
  if (key.state !== 'open') throw new Error(`The key is ${key.state}.`);
  return key;
}

let keys: Record<string, Key>;
let ed25519: Key;
let samples: { text: string; publicKey: string }[];
beforeAll(async () => {
  ed25519 = await generateKey();
  keys = { ed25519, rsa: await generateKey({ type: 'rsa', bits: 2048 }) };
  for (const bits of [256, 384, 521]) keys[`p${bits}`] = await generateKey({ type: 'ecdsa', bits });
  samples = [];
  for (const { privateKey, publicKey } of Object.values(keys)) {
    samples.push({ text: privateKey, publicKey });
    if (publicKey === ed25519.publicKey) continue;
    for (const [format, secret] of [
      ['PEM', ''],
      ['PKCS8', ''],
      ['PEM', passphrase],
      ['PKCS8', passphrase],
    ]) {
      const file = scratchFile(privateKey);
      await sshKeygen('-p', '-P', '', '-N', secret, '-m', format, '-f', file);
      samples.push({ text: readFileSync(file, 'utf8'), publicKey });
    }
  }
});

test('every type in every format of ssh-keygen is the key that ssh-keygen says, and signs', async () => {
  expect(samples).toHaveLength(21);
  const data = Buffer.from('data');
  for (const sample of samples) {
    const { publicKey, privateKey } = await open(sample.text);
    expect(formatPublicKey(publicKey)).toBe(sample.publicKey);
    const signature = await signWith(privateKey, publicKey.type.replace('ssh-rsa', 'rsa-sha2-512'), data);
    expect([
      isSignedBy(publicKey, data, signature),
      isSignedBy(publicKey, Buffer.from('other'), signature),
    ]).toEqual([true, false]);
  }
  for (const key of Object.values(keys))
    expect(fingerprintOf((await open(key.privateKey)).publicKey)).toBe(key.fingerprint);
});

test.each([
  'aes128-ctr',
  'aes192-cbc',
  'aes256-ctr',
  'aes128-gcm@openssh.com',
  'aes256-gcm@openssh.com',
  'chacha20-poly1305@openssh.com',
  '3des-cbc',
])('a key encrypted with %s opens with its passphrase alone', async (cipher) => {
  const key = parseKey((await encrypt(ed25519, passphrase, cipher)).privateKey);
  if (key.state !== 'encrypted') throw new Error('It should be encrypted.');
  expect(formatPublicKey((await key.unlock(passphrase)).publicKey)).toBe(ed25519.publicKey);
  await expect(key.unlock('wrong')).rejects.toMatchObject({ kind: 'wrong-passphrase' });
});

describe('a key that is slow to open', () => {
  const pkcs8 = (...options: string[]) => {
    const plain = scratchFile(samples.find(({ text }) => text.includes('BEGIN EC'))!.text);
    const openssl = systemProgram('openssl');
    return output([openssl, 'pkcs8', '-topk8', '-in', plain, '-passout', `pass:${passphrase}`, ...options]);
  };
  const locked = (text: string) => {
    const key = parseKey(text);
    if (key.state !== 'encrypted') throw new Error('It should be encrypted.');
    return key;
  };

  test.each([
    ['bcrypt', 5, async () => (await encrypt(keys.p256, passphrase, 'aes256-ctr', 5)).privateKey],
    ['PBKDF2', 50_000, () => pkcs8('-iter', '50000')],
    ['scrypt', 16_384, () => pkcs8('-scrypt')],
    ['PKCS#12', 20_000, () => pkcs8('-v1', 'PBE-SHA1-3DES', '-iter', '20000')],
  ])('with %s lets other work run, and can be given up', async (_, rounds, make) => {
    const key = locked(await make());
    expect(key.rounds).toBe(rounds);

    let turns = 0;
    let turn = setImmediate(function count() {
      turns++;
      turn = setImmediate(count);
    });
    const { publicKey } = await key.unlock(passphrase).finally(() => clearImmediate(turn));
    expect(formatPublicKey(publicKey)).toBe(keys.p256.publicKey);
    expect(turns).toBeGreaterThanOrEqual(5);

    await expect(key.unlock('wrong')).rejects.toMatchObject({ kind: 'wrong-passphrase' });
    await expect(key.unlock(passphrase, AbortSignal.abort('enough'))).rejects.toBe('enough');
  });

  test('is refused if its count of rounds is absurd', async () => {
    const der = findPrivateKey(await pkcs8('-iter', '65537'))!.der;
    const at = der.indexOf(Buffer.of(2, 3, 1, 0, 1));
    // One more byte for the count, and one less of the salt before it.
    const saltAt = der.lastIndexOf(Buffer.of(0x05, 0x0c, 0x30), at) + 4;
    der[saltAt + 1]--;
    der.set([2, 4, 0x7f, 0, 0, 0], at - 1);
    const label = 'ENCRYPTED PRIVATE KEY-----';
    const key = locked(`-----BEGIN ${label}\n${der.toString('base64')}\n-----END ${label}`);
    await expect(key.unlock(passphrase)).rejects.toThrow('over the limit');
  });
});

test('a key survives any mixture of manglings', async () => {
  const WRAPPINGS = {
    none: (text) => text,
    plain: (text) => Buffer.from(text).toString('base64'),
    inQuotedLines: (text) => `"${Buffer.from(text).toString('base64').replace(/.{75}/g, '$&\\n')}"`,
    utf16: (text) => Buffer.from(text, 'utf16le').toString('base64'),
    bigEndian: (text) => Buffer.from(text, 'utf16le').swap16().toString('base64'),
  };
  const manglings = fc.record({
    lineBreak: fc.constantFrom('\n', '\r\n', '\r', '\r\r\n', '\\n', '\\r\\n', '\\\\n', ' ', '', '\n\n'),
    indent: fc.constantFrom('', '  ', '\t', '\\t', '\u00a0'),
    before: fc.constantFrom(
      '',
      '\uFEFF',
      '"',
      "'",
      '\n',
      'Bag Attributes\n',
      '-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n',
    ),
    after: fc.constantFrom('', '"', ' \n\n', '\nEOT'),
    slash: fc.constantFrom('/', '\\/'),
    base64: fc.constantFrom(...Object.values(WRAPPINGS)),
  });
  const survives = async (sample, { lineBreak, indent, before, after, slash, base64 }) => {
    const lines = sample.text.trimEnd().replaceAll('/', slash).split('\n');
    const text = before + lines.map((line) => indent + line).join(lineBreak) + after;
    expect(checkPrivateKey(base64(text))).toBeUndefined();
    const { publicKey } = await open(base64(text));
    expect(formatPublicKey(publicKey)).toBe(sample.publicKey);
  };
  await fc.assert(fc.asyncProperty(fc.constantFrom(...samples), manglings, survives), seeded);
});

const damage = fc.record({ at: fc.nat(), byte: fc.integer({ min: 1, max: 255 }), cut: fc.boolean() });
function damaged(bytes: Buffer, { at, byte, cut }): Buffer {
  const copy = Buffer.from(bytes);
  copy[at % copy.length] ^= byte;
  return cut ? copy.subarray(0, at % copy.length) : copy;
}

test('damaged keys and any other text give a key or a reason that quotes nothing of them', async () => {
  const damagedKey = fc
    .tuple(fc.constantFrom(...samples), damage)
    .map(([{ text }, how]) =>
      text.replace(/^[\w+/=\n]{60,}$/m, (body) =>
        damaged(Buffer.from(body, 'base64'), how).toString('base64'),
      ),
    );
  const explained = (text: string) =>
    open(text).then(
      ({ privateKey }) => expect(privateKey.type).toBe('private'),
      (error) => {
        expect(error).toBeInstanceOf(KeyError);
        expect(error.message).toMatch(/^(it|the) ?/);
        expect(error.message).not.toMatch(/[\w+/]{20}/);
      },
    );
  await fc.assert(fc.asyncProperty(fc.oneof(damagedKey, fc.string({ unit: 'binary' })), explained), seeded);
});

test('no damage to a certificate leaves its signature valid', async () => {
  const { blob } = findPublicKey((await certify(ed25519, keys.p256, '-h', '-n', 'host')).certificate)!;
  const verifies = (bytes: Buffer): boolean => {
    const key = parsePublicKey(bytes);
    const certificate = key && certificateOf(key);
    return (
      certificate !== undefined &&
      isSignedBy(certificate.authority, certificate.signedBytes, certificate.signature)
    );
  };
  expect(verifies(blob)).toBe(true);
  fc.assert(
    fc.property(damage, (how) => !verifies(damaged(blob, how))),
    { ...seeded, numRuns: 2000 },
  );
});

test('what is not a usable key is named for what it is', () => {
  const pem = (key) => key.export({ type: key.type === 'public' ? 'spki' : 'pkcs8', format: 'pem' });
  const cases = [
    ['', 'it is empty'],
    ['PuTTY-User-Key-File-3: ssh-ed25519\n', 'puttygen'],
    [pem(generateKeyPairSync('ed25519').publicKey), 'a public key'],
    [pem(generateKeyPairSync('x25519').privateKey), 'its type is X25519'],
    [pem(generateKeyPairSync('ec', { namedCurve: 'secp256k1' }).privateKey), 'the curve secp256k1'],
    ['-----BEGIN CERTIFICATE-----\n', 'a TLS certificate'],
    ['-----BEGIN PRIVATE KEY-----\n'.repeat(35_000), 'cut short'],
    ['\\'.repeat(1_000_000), 'it has no'],
  ];
  for (const [text, reason] of cases) expect(() => parseKey(text)).toThrow(reason);
});

test("an ECDSA key that spells out its curve, as macOS's LibreSSL writes them, is read", async () => {
  const sec1 = scratchFile(samples.find(({ text }) => text.includes('BEGIN EC'))!.text);
  const explicit = await output([systemProgram('openssl'), 'ec', '-in', sec1, '-param_enc', 'explicit']);
  expect(formatPublicKey((await open(explicit)).publicKey)).toBe(keys.p256.publicKey);
});
