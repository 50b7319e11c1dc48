import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { systemProgram } from '../../scripts/tools/programs.ts';
import { output } from './child.ts';
import { scratchFolder } from './cleanup.ts';

export interface ServerCertificate {
  keyFile: string;
  certificateFile: string;
  caFile: string;
  /** The authority's certificate, in PEM. */
  ca: string;
}

/** A certificate from a new authority that has these names and no other. */
export async function issueCertificate(hostname: string, ...others: string[]): Promise<ServerCertificate> {
  const folder = scratchFolder();
  const issue = (file: string, subject: string, ...more: string[]): Promise<string> => {
    const request = `req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout ${file}.key -out ${file}.crt`;
    return output([systemProgram('openssl'), ...request.split(' '), '-subj', `/CN=${subject}`, ...more], {
      cwd: folder,
    });
  };
  await issue('ca', 'Test authority');
  const extensions = [
    `subjectAltName=DNS:${[hostname, ...others].join(',DNS:')}`,
    'basicConstraints=CA:FALSE',
  ].flatMap((text) => ['-addext', text]);
  await issue('server', hostname, '-CA', 'ca.crt', '-CAkey', 'ca.key', ...extensions);
  const caFile = join(folder, 'ca.crt');
  return {
    keyFile: join(folder, 'server.key'),
    certificateFile: join(folder, 'server.crt'),
    caFile,
    ca: readFileSync(caFile, 'utf8'),
  };
}

const issued = new Map<string, { key: Buffer; cert: Buffer; ca: string }>();

/** For a server in this process that each test starts anew. Equal names get the same certificate, to save time. */
export async function reuseCertificate(
  ...names: [string, ...string[]]
): Promise<{ key: Buffer; cert: Buffer; caFile: string }> {
  let found = issued.get(names.join());
  if (!found) {
    const { keyFile, certificateFile, ca } = await issueCertificate(...names);
    issued.set(
      names.join(),
      (found = { key: readFileSync(keyFile), cert: readFileSync(certificateFile), ca }),
    );
  }
  const caFile = join(scratchFolder(), 'ca.crt');
  writeFileSync(caFile, found.ca);
  return { key: found.key, cert: found.cert, caFile };
}
