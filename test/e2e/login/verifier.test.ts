import { Attempt } from '../../../src/dial/attempt.ts';
import { chooseAlgorithms } from '../../../src/legs/ssh/algorithms.ts';
import { findPublicKey } from '../../../src/legs/ssh/keys/key-text.ts';
import { HostTrust } from '../../../src/legs/ssh/trust/host-trust.ts';
import { resolveRoute } from '../../../src/settings/resolve-route.ts';
import { certify } from '../../support/credentials.ts';
import { generateKey, type Key } from '../../support/keys.ts';
import { machineWith } from '../../support/machine.ts';

let host: Key;
let other: Key;
beforeAll(async () => {
  [host, other] = await Promise.all([generateKey(), generateKey()]);
});

const blobOf = (line: string) => findPublicKey(line)!.blob;

async function judge(blob: Buffer, knownHosts: string, ownFile = '', settings = {}) {
  const machine = machineWith({
    '.ssh/known_hosts': knownHosts,
    '.local/state/terraform-provider-jumphost/known_hosts': ownFile,
  });
  const hop = (await resolveRoute({ hostname: 'bastion', port: 2222, ...settings }, 'bastion', machine))
    .paths[0][0];
  const trust = new HostTrust(hop, { shared: (_, make) => make() });
  const verifier = await Attempt.run(new AbortController().signal, { limitMs: 60_000 }, (attempt) =>
    trust.verifier(chooseAlgorithms({}), attempt),
  );
  const verdict = verifier.judge(blob);
  return verdict.kind === 'refused' ? `${verdict.problem.code}: ${verdict.problem.cause}` : verdict.kind;
}

test('certificates that no honest sshd would present are refused', async () => {
  const authority = `@cert-authority * ${other.publicKey}`;
  const signed = async (...options: string[]) =>
    blobOf((await certify(host, other, '-n', 'bastion', ...options)).certificate);
  const good = await signed('-h');
  expect(await judge(good, authority)).toBe('trusted');

  const forged = Buffer.from(good.toString('latin1').replace('test', 'best'), 'latin1');
  expect(await judge(forged, authority)).toMatch(/^host-certificate.*does not verify/);
  expect(await judge(await signed(), authority)).toMatch(/^host-certificate.*is a user certificate/);
  expect(await judge(await signed('-h', '-O', 'critical:x@example.com'), authority)).toMatch(
    /^host-certificate.*critical options/,
  );
});

test('a certificate counts only for the names that it lists', async () => {
  const { certificate } = await certify(host, other, '-h', '-n', 'elsewhere');
  expect(await judge(blobOf(certificate), `@cert-authority * ${other.publicKey}`)).toMatch(
    /^host-certificate.*elsewhere/,
  );
});

test('`strict` refuses a host that no file knows', async () => {
  expect(await judge(blobOf(host.publicKey), '', '', { host_key_policy: 'strict' })).toMatch(
    /^host-key-unknown/,
  );
});

test("an authority's key is not a host key, nor a host key an authority", async () => {
  const known = `[bastion]:2222 ${other.publicKey}`;
  const { certificate } = await certify(host, other, '-h', '-n', 'bastion');
  expect(await judge(blobOf(certificate), known)).toMatch(/^host-key-changed/);
  expect(await judge(blobOf(host.publicKey), `${known}\n@cert-authority * ${host.publicKey}`)).toMatch(
    /^host-key-changed/,
  );
});

test("the user's known_hosts overrules a key that was accepted on first sight", async () => {
  const accepted = `[bastion]:2222 ${host.publicKey}`;
  expect(await judge(blobOf(host.publicKey), '', accepted, { host_key_policy: 'accept-new' })).toBe(
    'trusted',
  );
  expect(await judge(blobOf(host.publicKey), `[bastion]:2222 ${other.publicKey}`, accepted)).toMatch(
    /^host-key-changed/,
  );
});

test("the key of port 22 says nothing against another port's, and never overrules it", async () => {
  expect(await judge(blobOf(host.publicKey), `bastion ${other.publicKey}`)).toBe('new');
  expect(
    await judge(blobOf(host.publicKey), `bastion ${host.publicKey}\n[bastion]:2222 ${other.publicKey}`),
  ).toMatch(/^host-key-changed/);
});
