// Makes certificates byte by byte, since no careful tool would issue the bad ones.
import { generateKeyPairSync, type KeyObject, randomBytes, sign } from 'node:crypto';
import { ipBytes } from '../../../src/model/ip-bytes.ts';

const DAY_MS = 86_400_000;

export function der(tag: number, ...parts: (Buffer | string | number[])[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts);
const TRUE = der(1, [255]);

function oid(text: string): Buffer {
  const [first = 0, second = 0, ...rest] = text.split('.').map(Number);
  const base128 = (value: number, flag = 0): number[] => [
    ...(value > 127 ? base128(value >> 7, 128) : []),
    (value & 127) | flag,
  ];
  return der(6, [first * 40 + second, ...rest.flatMap((value) => base128(value))]);
}

export const extension = (id: string, value: Buffer): Buffer => sequence(oid(id), der(4, value));
export const critical = (id: string, value: Buffer): Buffer => sequence(oid(id), TRUE, der(4, value));

export const dns = (name: string): Buffer => der(0x82, name);
export const ip = (address: string): Buffer => der(0x87, ipBytes(address));
export const names = (...all: Buffer[]): Buffer => extension('2.5.29.17', sequence(...all));
export const purposes = (...ids: string[]): Buffer => extension('2.5.29.37', sequence(...ids.map(oid)));
export const keyUsage = (bits: number): Buffer => critical('2.5.29.15', der(3, [0, bits]));
export const keyId = (id: string): Buffer => extension('2.5.29.14', der(4, id));
export const issuerKeyId = (id: string): Buffer => extension('2.5.29.35', sequence(der(0x80, id)));
export const NO_AUTHORITY = critical('2.5.29.19', sequence());
export const authority = (...depth: number[]): Buffer =>
  critical('2.5.29.19', sequence(TRUE, ...depth.map((most) => der(2, [most]))));
export const onlyFor = (name: Buffer): Buffer => critical('2.5.29.30', sequence(der(0xa0, sequence(name))));
export const neverFor = (name: Buffer): Buffer => critical('2.5.29.30', sequence(der(0xa1, sequence(name))));

export interface Certificate {
  readonly pem: string;
  /** In PEM. */
  readonly key: string;
  readonly subject: string;
  readonly privateKey: KeyObject;
}

export interface CertificateOptions {
  /** Default: it signs itself. */
  readonly issuer?: Certificate;
  /** Without any, the certificate is of version 1. */
  readonly extensions?: readonly Buffer[];
  /** From now. */
  readonly days?: readonly [from: number, until: number];
  readonly keys?: { publicKey: KeyObject; privateKey: KeyObject };
  readonly hash?: 'sha1' | 'sha256';
}

export function certificate(subject: string, options: CertificateOptions = {}): Certificate {
  const { issuer, extensions = [], days = [-1, 2], hash = 'sha256' } = options;
  const { publicKey, privateKey } = options.keys ?? generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const signer = issuer?.privateKey ?? privateKey;
  const algorithm =
    signer.asymmetricKeyType === 'rsa'
      ? sequence(oid(`1.2.840.113549.1.1.${hash === 'sha1' ? 5 : 11}`), der(5))
      : sequence(oid(hash === 'sha1' ? '1.2.840.10045.4.1' : '1.2.840.10045.4.3.2'));
  const name = (text: string): Buffer => sequence(der(0x31, sequence(oid('2.5.4.3'), der(12, text))));
  const time = (day: number): Buffer =>
    der(0x17, `${new Date(Date.now() + day * DAY_MS).toISOString().replace(/\D/g, '').slice(2, 14)}Z`);
  const isVersion3 = extensions.length > 0;
  const body = sequence(
    ...(isVersion3 ? [der(0xa0, der(2, [2]))] : []),
    der(2, [1], randomBytes(8)),
    algorithm,
    name(issuer?.subject ?? subject),
    sequence(...days.map(time)),
    name(subject),
    publicKey.export({ type: 'spki', format: 'der' }),
    ...(isVersion3 ? [der(0xa3, sequence(...extensions))] : []),
  );
  const base64 = sequence(body, algorithm, der(3, [0], sign(hash, body, signer))).toString('base64');
  return {
    pem: `-----BEGIN CERTIFICATE-----\n${base64.replace(/.{1,64}/g, '$&\n')}-----END CERTIFICATE-----\n`,
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    subject,
    privateKey,
  };
}
