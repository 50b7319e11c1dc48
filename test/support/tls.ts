import { readFileSync } from 'node:fs';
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
