// A key and a person's login are one request each. Google's library would ignore their `token_uri`, and is slow to load.
import { sign } from 'node:crypto';
import type { HttpRequest } from '../../net/http.ts';
import { type Fields, objectIn, stringOrEmpty } from '../cloud/json.ts';
import { DEFAULT_UNIVERSE, type IapSpec } from './spec.ts';

export const SCOPES = ['cloud-platform', 'userinfo.email'].map(
  (name) => `https://www.googleapis.com/auth/${name}`,
);
const TOKEN_URL = 'https://oauth2.googleapis.com/token';

export interface Token {
  readonly token: string;
  readonly expiration?: Date;
}

/** Gives the body of a successful answer, or rejects. */
export type Send = (request: Omit<HttpRequest, 'maxBytes' | 'signal'>) => Promise<Buffer>;

/** Turns a credentials file into a token. Rejects as `send` does, or with a plain error about the file. */
export type Exchange = (file: Fields, spec: IapSpec, send: Send) => Promise<Token>;

/** Also reads the metadata server's answer. */
export function tokenIn(body: Buffer): Token {
  const { access_token: token, expires_in: seconds } = objectIn(body);
  return { token: stringOrEmpty(token), expiration: new Date(Date.now() + Number(seconds) * 1000) };
}

async function grant(file: Fields, form: Record<string, string>, send: Send): Promise<Token> {
  const url = new URL(stringOrEmpty(file.token_uri) || TOKEN_URL);
  const headers = { 'content-type': 'application/x-www-form-urlencoded' };
  return tokenIn(await send({ url, method: 'POST', headers, body: new URLSearchParams(form).toString() }));
}

export const exchangeLogin: Exchange = (file, _spec, send) => {
  const fields = ['client_id', 'client_secret', 'refresh_token'].map(
    (name) => [name, stringOrEmpty(file[name])] as const,
  );
  return grant(file, { grant_type: 'refresh_token', ...Object.fromEntries(fields) }, send);
};

export const exchangeKey: Exchange = async (file, { universe }, send) => {
  // As in Go's library, it is dated back a little, for a clock that is ahead.
  const iat = Math.floor(Date.now() / 1000) - 10;
  // Another universe has no token endpoint, and takes the signed text itself.
  const party =
    universe === DEFAULT_UNIVERSE
      ? { aud: stringOrEmpty(file.token_uri) || TOKEN_URL }
      : { sub: file.client_email };
  const claims = { iss: file.client_email, scope: SCOPES.join(' '), iat, exp: iat + 3600, ...party };
  const text = [{ alg: 'RS256', typ: 'JWT', kid: file.private_key_id }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  const assertion = `${text}.${sign('sha256', Buffer.from(text), stringOrEmpty(file.private_key)).toString('base64url')}`;
  if ('sub' in party) return { token: assertion, expiration: new Date(claims.exp * 1000) };
  return grant(file, { grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer', assertion }, send);
};
