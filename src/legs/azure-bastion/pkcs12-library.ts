import { createPrivateKey, X509Certificate } from 'node:crypto';
import forge from 'node-forge/lib/forge.js';
import 'node-forge/lib/pki.js';

type Decrypter = (oid: string, parameters: unknown, password: string, ...rest: unknown[]) => unknown;

// PBES2 takes a password as UTF-8, and forge would give it the UTF-16 that is right for the archive's checksum.
const { pbe } = forge.pki as unknown as { pbe: { getCipherForPBES2: Decrypter } };
const { getCipherForPBES2 } = pbe;
pbe.getCipherForPBES2 = (oid, parameters, password, ...rest) =>
  getCipherForPBES2(oid, parameters, Buffer.from(password).toString('latin1'), ...rest);

/** An archive's RSA key, and the certificate of that key, in the form that MSAL takes. Throws if it lacks either. */
export function openPkcs12(
  archive: Buffer,
  password: string,
): { privateKey: string; x5c: string; thumbprintSha256: string } {
  const { safeContents } = forge.pkcs12.pkcs12FromAsn1(
    forge.asn1.fromDer(archive.toString('latin1')),
    password,
  );
  const bags = safeContents.flatMap(({ safeBags }) => safeBags);
  const [privateKey] = bags.flatMap(({ key }) => (key ? forge.pki.privateKeyToPem(key) : []));
  const certificate = bags
    .flatMap(({ cert }) => (cert ? new X509Certificate(forge.pki.certificateToPem(cert)) : []))
    .find((one) => privateKey && one.checkPrivateKey(createPrivateKey(privateKey)));
  if (!privateKey || !certificate) throw new Error('It holds no RSA key with its certificate');
  return {
    privateKey,
    x5c: certificate.toString(),
    thumbprintSha256: certificate.fingerprint256.replaceAll(':', ''),
  };
}
