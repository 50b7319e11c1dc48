// OpenSSH's key revocation lists, as its PROTOCOL.krl describes them.
import { createHash } from 'node:crypto';
import { LIMITS } from '../../../model/limits.ts';
import type { Certificate } from '../keys/certificate.ts';
import { parsePublicKey, type PublicKey } from '../keys/public-key.ts';
import { MalformedError, Reader } from '../wire.ts';

const MAGIC = Buffer.from('SSHKRL\n\0');
const FORMAT_VERSION = 1;
const SECTION = { certificates: 1, keys: 2, sha1: 3, signature: 4, sha256: 5, extension: 255 };
const CERTIFICATE_SECTION = { serials: 0x20, range: 0x21, bitmap: 0x22, keyIds: 0x23, extension: 0x39 };
const SERIAL_BYTES = 8;

type CertificateTest = (certificate: Certificate) => boolean;

export function isKrl(bytes: Buffer): boolean {
  return bytes.subarray(0, MAGIC.length).equals(MAGIC);
}

export class Krl {
  readonly path: string;
  readonly #keys = new Set<string>();
  readonly #hashes = { sha1: new Set<string>(), sha256: new Set<string>() };
  readonly #certificateTests: CertificateTest[] = [];
  #entries = 0;

  /** Throws MalformedError, also for a part that it does not know: that part may revoke anything. */
  constructor(bytes: Buffer, path: string) {
    this.path = path;
    const reader = new Reader(bytes);
    reader.take(MAGIC.length);
    if (reader.uint32() !== FORMAT_VERSION) throw new MalformedError('its format is of a later version');
    reader.take(24); // Its own version, its date and flags.
    reader.bytes(); // Reserved.
    reader.bytes(); // Comment.
    while (this.#hasEntry(reader)) {
      const type = reader.take(1).readUInt8();
      const section = new Reader(reader.bytes());
      // Like ssh, pass over a signature, which follows the signer's key.
      if (type === SECTION.signature) reader.bytes();
      else this.#read(type, section);
    }
  }

  revokesKey({ plain }: PublicKey): boolean {
    const hasHash = (name: 'sha1' | 'sha256'): boolean =>
      this.#hashes[name].has(createHash(name).update(plain).digest('base64'));
    return this.#keys.has(plain.toString('base64')) || hasHash('sha1') || hasHash('sha256');
  }

  revokesCertificate(certificate: Certificate): boolean {
    return this.#certificateTests.some((test) => test(certificate));
  }

  /** Counts the entry too, since one of five bytes takes hundreds in memory. */
  #hasEntry(reader: Reader): boolean {
    if (reader.done) return false;
    if (++this.#entries <= LIMITS.revocationEntries) return true;
    throw new MalformedError(`it is over the limit of ${LIMITS.revocationEntries} entries`);
  }

  #read(type: number, section: Reader): void {
    const addAllTo = (set: Set<string>, length?: number): void => {
      while (this.#hasEntry(section)) {
        const entry = section.bytes();
        if (length !== undefined && entry.length !== length) throw new MalformedError('a hash is damaged');
        set.add(entry.toString('base64'));
      }
    };
    if (type === SECTION.certificates) this.#readCertificates(section);
    else if (type === SECTION.keys) addAllTo(this.#keys);
    else if (type === SECTION.sha1) addAllTo(this.#hashes.sha1, 20);
    else if (type === SECTION.sha256) addAllTo(this.#hashes.sha256, 32);
    else if (type === SECTION.extension) skipExtension(section);
    else throw unknownSection(type);
  }

  #readCertificates(section: Reader): void {
    const signer = section.bytes();
    section.bytes(); // Reserved.
    const signerKey = parsePublicKey(signer)?.plain ?? signer;
    const isSigner = ({ plain }: PublicKey): boolean => signer.length === 0 || plain.equals(signerKey);
    while (this.#hasEntry(section)) {
      const type = section.take(1).readUInt8();
      const part = new Reader(section.bytes());
      const test = certificateTest(type, part, () => this.#hasEntry(part));
      if (!part.done) throw new MalformedError('a section has bytes left over');
      this.#certificateTests.push((certificate) => isSigner(certificate.authority) && test(certificate));
    }
  }
}

function certificateTest(type: number, part: Reader, hasEntry: () => boolean): CertificateTest {
  switch (type) {
    case CERTIFICATE_SECTION.serials: {
      const serials = part.rest();
      if (serials.length % SERIAL_BYTES !== 0) throw new MalformedError('a serial number is cut short');
      return ({ serial }) => {
        for (let at = 0; at < serials.length; at += SERIAL_BYTES) {
          if (serials.readBigUInt64BE(at) === serial) return true;
        }
        return false;
      };
    }
    case CERTIFICATE_SECTION.range: {
      const [first, last] = [part.uint64(), part.uint64()];
      if (first > last) throw new MalformedError('a range of serial numbers ends before it begins');
      return ({ serial }) => serial >= first && serial <= last;
    }
    case CERTIFICATE_SECTION.bitmap: {
      const [offset, bitmap] = [part.uint64(), part.bytes()];
      return ({ serial }) => {
        const bit = serial - offset;
        const byte = bit < 0n ? undefined : bitmap[bitmap.length - 1 - Number(bit / 8n)];
        return ((byte ?? 0) & (1 << Number(bit % 8n))) !== 0;
      };
    }
    case CERTIFICATE_SECTION.keyIds: {
      const keyIds = new Set<string>();
      while (hasEntry()) keyIds.add(part.text());
      return ({ keyId }) => keyIds.has(keyId);
    }
    case CERTIFICATE_SECTION.extension:
      skipExtension(part);
      return () => false;
    default:
      throw unknownSection(type);
  }
}

function skipExtension(reader: Reader): void {
  reader.bytes(); // Its name.
  const isCritical = reader.take(1).readUInt8() !== 0;
  reader.bytes();
  if (isCritical) throw new MalformedError('it has a critical extension that the provider lacks');
}

function unknownSection(type: number): MalformedError {
  return new MalformedError(`it has a section of the unknown type ${type}`);
}
