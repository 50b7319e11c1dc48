import { createHash, createHmac } from 'node:crypto';
import { SignatureV4 } from '@smithy/signature-v4';
import type { Checksum, HttpRequest, SourceData } from '@smithy/types';
import type { AwsKeys } from './spec.ts';

export interface Signatory {
  readonly keys: AwsKeys;
  readonly region: string;
  readonly service: string;
  readonly signingDate: Date;
}

const PRESIGNED_SECONDS = 60;

class Sha256 implements Checksum {
  readonly #secret: SourceData | undefined;
  #chunks: Uint8Array[] = [];

  constructor(secret?: SourceData) {
    this.#secret = secret;
  }

  update(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
  }

  digest(): Promise<Uint8Array> {
    const hash = this.#secret
      ? createHmac('sha256', this.#secret as string | Uint8Array)
      : createHash('sha256');
    return Promise.resolve(hash.update(Buffer.concat(this.#chunks)).digest());
  }

  reset(): void {
    this.#chunks = [];
  }
}

function signerOf({ keys, region, service }: Signatory): SignatureV4 {
  return new SignatureV4({ credentials: keys, region, service, sha256: Sha256, applyChecksum: false });
}

/** A raw `+` in the query is signed as a space, as AWS's Go signer does. */
function requestOf(method: string, url: URL, headers: Record<string, string>, body?: string): HttpRequest {
  const { protocol, hostname, host, pathname: path, searchParams } = url;
  const query = Object.fromEntries([...searchParams.keys()].map((name) => [name, searchParams.getAll(name)]));
  return { method, protocol, hostname, path, query, headers: { ...headers, host }, body };
}

/** The headers to send: those given, and the signature's. */
export async function signedHeaders(
  signatory: Signatory,
  method: string,
  url: URL,
  headers: Record<string, string> = {},
  body?: string,
): Promise<Record<string, string>> {
  const { signingDate } = signatory;
  return (await signerOf(signatory).sign(requestOf(method, url, headers, body), { signingDate })).headers;
}

export async function presignedUrl(signatory: Signatory, url: URL): Promise<URL> {
  const request = requestOf('GET', url, {});
  const options = { expiresIn: PRESIGNED_SECONDS, signingDate: signatory.signingDate };
  const { query = {} } = await signerOf(signatory).presign(request, options);
  const signed = new URL(url);
  signed.search = Object.entries(query)
    .map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`)
    .join('&');
  return signed;
}
