import { readFileSync } from 'node:fs';
import { checkCertificate, checkHostKey, checkPath, checkPrivateKey } from '../../../src/model/checks.ts';
import { generateKey, sshKeygen } from '../../support/keys.ts';

test('keys, certificates and paths are each sent to their own attribute', async () => {
  const { file, privateKey, publicKey, fingerprint } = await generateKey();
  await sshKeygen('-s', file, '-I', 'test', `${file}.pub`);
  const certificate = readFileSync(`${file}-cert.pub`, 'utf8');

  const mangled = [privateKey.replaceAll('\n', '\\n'), privateKey.replaceAll('\n', ' '), btoa(privateKey)];
  expect([privateKey, ...mangled].filter(checkPrivateKey)).toEqual([]);
  expect(checkPrivateKey(publicKey)).toContain('public key');
  expect(checkPrivateKey(certificate)).toContain('in certificate');
  expect(checkPrivateKey('~/.ssh/work')).toContain('private_key_file');
  expect(checkPrivateKey('deploy.pem')).toContain('private_key_file');

  expect(checkCertificate(certificate)).toBeUndefined();
  expect(checkCertificate(publicKey)).toContain('plain public key');
  expect(checkCertificate(privateKey)).toContain('in private_key');
  expect(checkCertificate(`${file}-cert.pub`)).toContain('certificate_file');

  expect(checkPath(file)).toBeUndefined();
  expect(checkPath(btoa(privateKey))).toContain('in private_key');
  expect(checkPath(certificate)).toContain('in certificate');
  expect(checkPath(`host ${publicKey}`)).toContain('in host_key');

  const lines = [
    '# comment',
    `  ${publicKey} name\r`,
    fingerprint,
    `[h]:2,i ${publicKey}`,
    `@cert-authority * ${publicKey}`,
    '',
  ];
  expect(checkHostKey(lines.join('\n'))).toBeUndefined();
  expect(checkHostKey(`${publicKey}\n${fingerprint.slice(0, -1)}`)).toContain('Line 2');
  expect(checkHostKey('# ssh-keyscan found nothing\n')).toContain('no key');
  expect(checkHostKey('~/.ssh/known_hosts')).toContain('known_hosts_file');
  expect(checkHostKey(privateKey)).toContain('private key');
});
