import { keyFromBase64 } from '../../../model/key-checks.ts';
import { parsePublicKeyLine, type PublicKey } from './public-key.ts';

/** Why a key cannot be used. The message completes "cannot be used: ..." and quotes nothing of the key. */
export class KeyError extends Error {
  readonly kind: 'not-a-key' | 'unsupported' | 'damaged' | 'wrong-passphrase';

  constructor(kind: KeyError['kind'], reason: string) {
    super(reason);
    this.kind = kind;
  }
}

export interface Armoured {
  /** Such as `RSA PRIVATE KEY`. */
  readonly label: string;
  /** The cipher and IV of a key in OpenSSL's traditional encryption. */
  readonly dekInfo?: string;
  readonly der: Buffer;
}

/** Undoes what editors, heredocs and CI variables do to a text. No key holds a backslash or a quote. */
export function unmangle(text: string): string {
  return text
    .replace(/[\uFEFF\u200B]/g, '')
    .replace(/\\{1,8}[rn]/g, '\n')
    .replace(/\\{1,8}t|[\u00A0\t]/g, ' ')
    .replace(/[\\"']/g, '')
    .replace(/\r\n?/g, '\n')
    .trim();
}

/** The first private key in the text, whatever happened to its line breaks, or in its base64. */
export function findPrivateKey(text: string): Armoured | undefined {
  return findArmour(unmangle(text)) ?? findArmour(unmangle(keyFromBase64(text)));
}

function findArmour(text: string): Armoured | undefined {
  const begin = /-----BEGIN ((?:[A-Z0-9]{1,16} )?PRIVATE KEY)-----/.exec(text);
  if (!begin) return undefined;
  const [header, label = ''] = begin;
  const end = text.indexOf(`-----END ${label}-----`, begin.index + header.length);
  if (end === -1) throw new KeyError('damaged', 'it is cut short, before its END line');

  const body = text.slice(begin.index + header.length, end).replace(/\s+/g, '');
  // With line breaks gone, only the cipher's block size tells where the IV ends.
  const encryption = /^Proc-Type:4,ENCRYPTEDDEK-Info:(AES-[\w-]+,[\dA-F]{32}|[\w-]+,[\dA-F]{16})/i.exec(body);
  const base64 = body.slice(encryption?.[0].length ?? 0);
  if (!/^[A-Za-z0-9+/]+={0,2}$/.test(base64)) {
    throw new KeyError('damaged', 'the text between its BEGIN and END lines is not base64');
  }
  return { label, dekInfo: encryption?.[1], der: Buffer.from(base64, 'base64') };
}

/** The first public key or certificate in the text of a .pub file. */
export function findPublicKey(text: string): PublicKey | undefined {
  for (const line of unmangle(text).split('\n')) {
    const key = parsePublicKeyLine(line);
    if (key) return key;
  }
  return undefined;
}
