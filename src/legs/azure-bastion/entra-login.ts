// An SSH key that exists only in memory, and the certificate with which Entra ID vouches for it.
import { createHash, generateKeyPair } from 'node:crypto';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Attempt } from '../../dial/attempt.ts';
import type { FarEnd } from '../../dial/link.ts';
import type { AzureClient } from './client.ts';
import { noAzureCredentials } from './problems.ts';
import type { AzureCli, AzureCredential } from './spec.ts';
import { runAzureCli } from './tokens.ts';

const IF_REFUSED =
  'Give the caller the role Virtual Machine User Login on the VM, and the VM a system identity and the extension ' +
  'AADSSHLoginForLinux.';

/** Makes a new key, and has it signed. Entra ID signs only RSA keys, for about an hour. */
export async function fetchEntraLogin(
  client: AzureClient,
  credential: AzureCredential,
  scope: string,
  attempt: Attempt,
): Promise<Pick<FarEnd, 'username' | 'key'>> {
  if (credential.type === 'managed identity') {
    const remedy =
      'Log in to Azure as an application or with the Azure CLI, or to the VM with a key of your own.';
    throw noAzureCredentials('entra_login cannot get an SSH certificate for a managed identity.', remedy);
  }
  const { publicKey, privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: 2048 });
  const jwk = publicKey.export({ format: 'jwk' });
  // As in SSH's format, which the Azure CLI also sends, a zero keeps the modulus positive.
  const modulus = Buffer.concat([Buffer.of(0), Buffer.from(jwk.n ?? '', 'base64url')]);
  const exponent = Buffer.from(jwk.e ?? '', 'base64url');

  let signed: string;
  if (credential.type === 'Azure CLI') {
    const blob = Buffer.concat([Buffer.from('ssh-rsa'), exponent, modulus].map(withLength));
    signed = await signWithAzureCli(credential, `ssh-rsa ${blob.toString('base64')}\n`, attempt);
  } else {
    const [n, e] = [paddedBase64Url(modulus), paddedBase64Url(exponent)];
    const kid = createHash('sha256')
      .update(n + e)
      .digest('hex');
    const extraFields = {
      token_type: 'ssh-cert',
      key_id: kid,
      req_cnf: JSON.stringify({ kty: 'RSA', n, e, kid }),
    };
    signed = (await client.fetchToken({ scope, extraFields }, attempt)).token;
  }
  const username = firstPrincipal(Buffer.from(signed, 'base64')).toLowerCase();
  if (!/^\P{Cc}+$/u.test(username)) {
    const remedy = 'Check that `az ssh cert` works for this caller, or log in with a key of your own.';
    throw noAzureCredentials('Entra ID did not answer with an SSH certificate that names a user.', remedy);
  }
  const text = privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
  return {
    username,
    key: { text, certificate: `ssh-rsa-cert-v01@openssh.com ${signed}`, remedy: IF_REFUSED },
  };
}

/** The CLI takes and gives only files. Neither holds a secret. */
async function signWithAzureCli(cli: AzureCli, publicKey: string, attempt: Attempt): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), 'jumphost-entra-'));
  const [keyFile, certificateFile] = [join(folder, 'key.pub'), join(folder, 'key-cert.pub')];
  try {
    await writeFile(keyFile, publicKey);
    const args = ['ssh', 'cert', '--public-key-file', keyFile, '--file', certificateFile];
    await runAzureCli(cli, args, 'Run `az extension add --name ssh`, and `az login`.', attempt);
    return (await readFile(certificateFile, 'utf8').catch(() => '')).split(/\s+/)[1] ?? '';
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function withLength(bytes: Buffer): Buffer {
  const length = Buffer.alloc(4);
  length.writeUInt32BE(bytes.length);
  return Buffer.concat([length, bytes]);
}

function paddedBase64Url(bytes: Buffer): string {
  return bytes.toString('base64').replaceAll('+', '-').replaceAll('/', '_');
}

/** Empty if this is no RSA certificate. */
function firstPrincipal(certificate: Buffer): string {
  const after = (at: number): number => at + 4 + certificate.readUInt32BE(at);
  try {
    // Past the type, the nonce and the key's two numbers; the serial and the use; the id, and the list's length.
    const at = after(after(after(after(after(0)))) + 12) + 4;
    return certificate.toString('utf8', at + 4, after(at));
  } catch {
    return '';
  }
}
