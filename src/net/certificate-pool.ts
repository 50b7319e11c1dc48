// Gathers the certificates of a `Trust`, from where Go finds them.
import { readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { LIMITS } from '../model/limits.ts';
import { messageOf } from '../model/problem.ts';
import { isFile } from '../system/paths.ts';
import { readTextFile } from '../system/text-file.ts';
import type { TlsTrust } from './trust.ts';

/** Of these, the first that exists counts. */
const LINUX_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/pki/tls/cacert.pem',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const LINUX_FOLDERS = ['/etc/ssl/certs', '/etc/pki/tls/certs'];
/** Like Go, it passes over other labels, such as OpenSSL's TRUSTED CERTIFICATE, and over commented blocks. */
const CERTIFICATE =
  /^[ \t]*-----BEGIN CERTIFICATE-----[ \t\r]*\n([A-Za-z0-9+/=\s]*)-----END CERTIFICATE-----/gm;

/** Its message is a sentence without its full stop. */
export class UnreadableAuthorities extends Error {}

/** Each certificate once, in PEM. */
export function poolOf({ pem = '', files = [], system }: TlsTrust): string[] {
  const texts = [pem, ...files.map(readNamed), ...(system ? systemStore(system) : [])];
  return [...new Set(texts.flatMap(certificatesIn))];
}

function certificatesIn(text: string): string[] {
  return Array.from(
    text.matchAll(CERTIFICATE),
    ([, body = '']) => `-----BEGIN CERTIFICATE-----\n${body.replace(/\s/g, '')}\n-----END CERTIFICATE-----\n`,
  );
}

function readNamed(file: string): string {
  try {
    const text = readTextFile(file, LIMITS.authoritiesBytes);
    if (certificatesIn(text).length === 0) throw new Error('it holds no certificate in PEM format');
    return text;
  } catch (error) {
    throw new UnreadableAuthorities(
      `The certificate authorities in ${file} cannot be read: ${messageOf(error)}`,
    );
  }
}

function systemStore({ file, folders }: NonNullable<TlsTrust['system']>): readonly string[] {
  if (process.platform !== 'linux') {
    // Go asks the system itself there. Node lists only what was added to its store, and Node 20 not even that.
    const added = 'getCACertificates' in (tls as object) ? tls.getCACertificates('system') : [];
    return [...tls.rootCertificates, ...added, ...readAll(file, folders ?? [])];
  }
  const texts = readAll(file ?? LINUX_BUNDLES.find(isFile), folders ?? LINUX_FOLDERS);
  // A slim container has no store at all.
  return texts.length === 0 && file === undefined && folders === undefined ? tls.rootCertificates : texts;
}

/** As in Go, what cannot be read is passed over. A store's folder has several links to each file. */
function readAll(file: string | undefined, folders: readonly string[]): string[] {
  const inFolders = folders.flatMap((folder) =>
    orNone(() => readdirSync(folder).map((name) => join(folder, name))),
  );
  const paths = [file ?? [], inFolders].flat().flatMap((path) => orNone(() => [realpathSync.native(path)]));
  return [...new Set(paths)].flatMap((path) => orNone(() => [readTextFile(path, LIMITS.authoritiesBytes)]));
}

function orNone(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
