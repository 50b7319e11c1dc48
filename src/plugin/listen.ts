import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer, type Server as Listener } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isSea } from 'node:sea';
import { setDefaultCACertificates } from 'node:tls';
import { createIdentity } from './certificate.ts';
import { type Server, ServerCredentials } from './grpc.ts';

export interface Endpoint {
  readonly network: 'tcp' | 'unix';
  readonly address: string;
  /** Ours, in DER. */
  readonly certificate?: Buffer;
}

type NodeListener = Listener & { _listen2(host: string, port: number, family: 4): void };

const SOCKET_PATH_BYTES = 103;

/** Serves only the holder of the client's certificate. A port, unlike a socket file, cannot be left behind. */
export async function listenWithTls(server: Server, clientCertificatePem: string): Promise<Endpoint> {
  // A plugin trusts no public authority, and Node would parse them all at each launch. Node 20 has no such call.
  (setDefaultCACertificates as typeof setDefaultCACertificates | undefined)?.([]);
  const { keyPem, certificatePem, certificateDer } = createIdentity();
  const pair = { private_key: Buffer.from(keyPem), cert_chain: Buffer.from(certificatePem) };
  const credentials = ServerCredentials.createSsl(Buffer.from(clientCertificatePem), [pair], true);
  return { ...(await listenOnLoopback(server, credentials)), certificate: certificateDer };
}

/** Whoever can call a provider can make it run commands, so a private folder keeps other users out. */
export async function listenWithoutTls(server: Server): Promise<Endpoint> {
  const credentials = ServerCredentials.createInsecure();
  if (process.platform === 'win32') return listenOnLoopback(server, credentials);

  const preferred = process.env.PLUGIN_UNIX_SOCKET_DIR || tmpdir();
  const fits = Buffer.byteLength(join(preferred, 'plugin-XXXXXX', 'grpc')) <= SOCKET_PATH_BYTES;
  const folder = mkdtempSync(join(fits ? preferred : '/tmp', 'plugin-'));
  process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
  const address = join(folder, 'grpc');
  await listen(server, credentials, (listener) => listener.listen(address));
  return { network: 'unix', address };
}

// The system picks the port: the range in PLUGIN_MIN_PORT and PLUGIN_MAX_PORT overlaps that of the tunnels.
async function listenOnLoopback(server: Server, credentials: ServerCredentials): Promise<Endpoint> {
  const listener = await listen(server, credentials, listenOnAnyPort);
  const { port } = listener.address() as AddressInfo;
  return { network: 'tcp', address: `127.0.0.1:${port}` };
}

/**
 * Node's `listen` takes a tenth of a launch, to load its cluster module and to find that the address is not IPv6.
 * The native executable knows its Node, and goes straight to the step after those.
 */
function listenOnAnyPort(listener: Listener): void {
  if (isSea()) (listener as NodeListener)._listen2('127.0.0.1', 0, 4);
  else listener.listen({ host: '127.0.0.1', port: 0 });
}

/** grpc-js's own `bindAsync` needs its resolvers, and spends milliseconds on finding that an address is not IPv6. */
async function listen(
  server: Server,
  credentials: ServerCredentials,
  begin: (listener: Listener) => void,
): Promise<Listener> {
  const injector = server.createConnectionInjector(credentials);
  const listener = createServer({ noDelay: true }, (socket) => injector.injectConnection(socket));
  begin(listener);
  await once(listener, 'listening');
  // A later error is one failed accept, which costs that connection only.
  return listener.on('error', () => undefined);
}
