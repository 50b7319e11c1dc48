import { generateKeyPairSync, randomBytes, sign } from 'node:crypto';

// Node cannot issue certificates, and loading a library for it takes longer than the rest of the start.

export interface TlsIdentity {
  readonly keyPem: string;
  readonly certificatePem: string;
  readonly certificateDer: Buffer;
}

const HOST = 'localhost';
const UNCOMPRESSED_POINT = 4;
const DAY_MS = 24 * 60 * 60 * 1000;

const TAG = {
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  objectId: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  set: 0x31,
  dnsName: 0x82,
  version: 0xa0,
  curve: 0xa0,
  extensions: 0xa3,
} as const;

const OBJECT_ID = {
  ecdsaWithSha256: '2a8648ce3d040302',
  ecPublicKey: '2a8648ce3d0201',
  p256: '2a8648ce3d030107',
  commonName: '550403',
  subjectAltName: '551d11',
} as const;

/** A new P-256 key with a self-signed X.509 certificate for `localhost` (RFC 5280). */
export function createIdentity(now: Date = new Date()): TlsIdentity {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  // An export as DER or PEM would first set up all of OpenSSL's encoders.
  const jwk = privateKey.export({ format: 'jwk' });
  const number = (name: 'x' | 'y' | 'd'): Buffer => Buffer.from(jwk[name] ?? '', 'base64url');
  const point = der(TAG.bitString, Buffer.of(0, UNCOMPRESSED_POINT), number('x'), number('y'));
  const algorithm = sequence(objectId('ecdsaWithSha256'));
  const name = sequence(
    der(TAG.set, sequence(objectId('commonName'), der(TAG.utf8String, Buffer.from(HOST)))),
  );
  const alternativeNames = der(TAG.octetString, sequence(der(TAG.dnsName, Buffer.from(HOST))));
  const signed = sequence(
    der(TAG.version, der(TAG.integer, Buffer.of(2))),
    // The fixed first byte keeps the serial number positive and without a leading zero.
    der(TAG.integer, Buffer.of(1), randomBytes(15)),
    algorithm,
    name,
    sequence(time(now.getTime() - DAY_MS), time(now.getTime() + 365 * DAY_MS)),
    name,
    sequence(sequence(objectId('ecPublicKey'), objectId('p256')), point),
    der(TAG.extensions, sequence(sequence(objectId('subjectAltName'), alternativeNames))),
  );
  const signature = der(TAG.bitString, Buffer.of(0), sign('sha256', signed, privateKey));
  const certificateDer = sequence(signed, algorithm, signature);
  // RFC 5915
  const keyDer = sequence(
    der(TAG.integer, Buffer.of(1)),
    der(TAG.octetString, number('d')),
    der(TAG.curve, objectId('p256')),
  );
  return {
    keyPem: pem('EC PRIVATE KEY', keyDer),
    certificatePem: pem('CERTIFICATE', certificateDer),
    certificateDer,
  };
}

function pem(label: string, bytes: Buffer): string {
  const lines = bytes.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
}

function der(tag: number, ...parts: readonly Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  return Buffer.concat([Buffer.of(tag, ...lengthBytes(content.length)), content]);
}

function lengthBytes(length: number): number[] {
  if (length < 0x80) return [length];
  return length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
}

function sequence(...parts: readonly Buffer[]): Buffer {
  return der(TAG.sequence, ...parts);
}

function objectId(name: keyof typeof OBJECT_ID): Buffer {
  return der(TAG.objectId, Buffer.from(OBJECT_ID[name], 'hex'));
}

function time(milliseconds: number): Buffer {
  const date = new Date(milliseconds);
  const digits = date.toISOString().replace(/[-:T]|\.\d+/g, '');
  return date.getUTCFullYear() < 2050
    ? der(TAG.utcTime, Buffer.from(digits.slice(2)))
    : der(TAG.generalizedTime, Buffer.from(digits));
}
