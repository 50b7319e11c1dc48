// A stand-in for Google Cloud. vendors/google.vendor.ts proves it with the real gcloud.
import { createServer as createHttpServer, type RequestListener } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { type FaultProxy, faultsBefore } from './fault-proxy.ts';
import { Apis, KEY_ACCOUNT, KEY_PAIR, POOL, REFRESH_TOKEN } from './google-stand-in/apis.ts';
import { Relay } from './google-stand-in/relay.ts';
import { INSTANCE, PROJECT, World, ZONE } from './google-stand-in/world.ts';
import { generateKey } from './keys.ts';
import { type Sshd, startSshd } from './sshd.ts';
import { serve } from './targets.ts';
import { reuseCertificate } from './tls.ts';

export * from './google-stand-in/apis.ts';
export * from './google-stand-in/world.ts';

export const PLACE = { project: PROJECT, zone: ZONE, instance: INSTANCE };

export const KEY_FILE = {
  type: 'service_account',
  client_email: KEY_ACCOUNT,
  client_id: '1',
  private_key_id: '1',
  private_key: KEY_PAIR.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  token_uri: 'https://oauth2.googleapis.com/token',
};
export const USER_FILE = {
  type: 'authorized_user',
  client_id: 'id',
  client_secret: 'secret',
  refresh_token: REFRESH_TOKEN,
};

export function federatedFile(source: object, more: object = {}): object {
  return {
    type: 'external_account',
    audience: `${POOL}/providers/runner`,
    subject_token_type: 'urn:ietf:params:oauth:token-type:jwt',
    token_url: 'https://sts.googleapis.com/v1/token',
    credential_source: source,
    ...more,
  };
}

export interface Google {
  world: World;
  relay: Relay;
  apis: Apis;
  /** The port of all APIs and the relay, with TLS for `localhost` and for Google's own names. */
  port: number;
  /** It stands before the proxy of `env`. */
  wire: FaultProxy;
  /** Give it to every client. Its proxy leads any name to the stand-in, and its metadata server is the stand-in's. */
  env: { HTTPS_PROXY: string; SSL_CERT_FILE: string; SSL_CERT_DIR: string; GCE_METADATA_HOST: string };
  /** `env`, with the key of a service account. */
  keyEnv: Record<string, string>;
}

export async function startGoogle(): Promise<Google> {
  const world = new World();
  const [relay, apis] = [new Relay(world), new Apis(world)];
  const names = ['*.googleapis.com', 'tunnel.cloudproxy.app', '*.universe.test'];
  const { caFile, ...tls } = await reuseCertificate('localhost', ...names);
  const answer: RequestListener = (request, response) =>
    void text(request)
      .then((body) => apis.answer(request, body))
      .then(([status, body]) => {
        response.writeHead(status, { 'content-type': 'application/json', 'metadata-flavor': 'Google' });
        response.end(typeof body === 'string' ? body : JSON.stringify(body));
      })
      .catch(() => response.destroy());

  const secure = createHttpsServer(tls, answer);
  const { port } = await serve(secure.on('upgrade', (...request) => relay.upgrade(...request)));
  const plain = createHttpServer(answer).on('connect', (_request, client) => {
    const onward = connect({ port, host: '127.0.0.1', noDelay: true }, () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(onward).pipe(client);
    });
    onward.on('error', () => client.destroy());
    client.on('error', () => undefined).on('close', () => onward.end().resume());
  });
  const plainPort = (await serve(plain)).port;
  const wire = await faultsBefore(plainPort);
  onCleanUp(() => relay.endSessions());
  const env = {
    HTTPS_PROXY: `http://127.0.0.1:${wire.port}`,
    SSL_CERT_FILE: caFile,
    SSL_CERT_DIR: scratchFolder(),
    GCE_METADATA_HOST: `127.0.0.1:${plainPort}`,
  };
  return {
    world,
    relay,
    apis,
    port,
    wire,
    env,
    keyEnv: { ...env, GOOGLE_CREDENTIALS: JSON.stringify(KEY_FILE) },
  };
}

/** Makes a real sshd the instance's port 22, with OS Login and published host keys. */
export async function startInstanceSshd(
  { world, apis }: Google,
  hosts?: Record<string, string>,
): Promise<Sshd> {
  apis.authority = await generateKey();
  const sshd = await startSshd({ hosts, config: [`TrustedUserCAKeys ${apis.authority.file}.pub`] });
  apis.onImport = (keys) => sshd.authorize([sshd.key.publicKey, ...keys]);
  world.projectMetadata = { 'enable-oslogin': 'TRUE', 'enable-guest-attributes': 'TRUE' };
  Object.assign(world.instance, { ports: { 22: sshd.port }, hostKeys: [sshd.hostKey.publicKey] });
  return sshd;
}
