import { generateKeyPairSync } from 'node:crypto';

/** The type and the length of an Ed25519 key, as they come before it in SSH's format. */
const ED25519_PREFIX = Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20', 'latin1');

/** An SSH key that exists only in memory. */
export interface LoginKey {
  readonly text: string;
  /** As in authorized_keys. */
  readonly publicKey: string;
}

export function newEd25519Key(): LoginKey {
  const pair = generateKeyPairSync('ed25519');
  const point = pair.publicKey.export({ type: 'spki', format: 'der' }).subarray(-32);
  return {
    text: pair.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    publicKey: `ssh-ed25519 ${Buffer.concat([ED25519_PREFIX, point]).toString('base64')}`,
  };
}
