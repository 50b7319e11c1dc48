// API servers and proxies on loopback that note who called them.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { onCleanUp } from '../cleanup.ts';
import { authority, type Certificate, certificate, dns, ip, names } from './certificates.ts';

const ANSWER = JSON.stringify({ kind: 'APIVersions', major: '1', minor: '34', gitVersion: 'v1.34.3' });

/** One set-up, for kubectl and for the provider. */
export interface Case {
  readonly name: string;
  /** By their paths in the home folder, which is also the working folder. */
  readonly files: Readonly<Record<string, string | Buffer>>;
  readonly kubeconfigs: readonly string[];
  readonly context?: string;
  readonly env?: Readonly<Record<string, string>>;
  /** The provider must refuse it if kubectl does. */
  readonly isOfTrust?: boolean;
  /** The provider is known to stop where kubectl goes on, with these words. */
  readonly stopsWith?: RegExp;
}

export class World {
  readonly authority = certificate('cluster authority', { extensions: [authority()] });
  readonly serving = certificate('server', {
    issuer: this.authority,
    extensions: [names(ip('127.0.0.1'), dns('localhost'), dns('api.test'))],
  });
  /** What the servers have seen. */
  readonly calls: object[] = [];
  readonly #ports = new Set<number>();

  /** Gives its port. It speaks TLS if it has a chain, whose first certificate is its own. */
  startApiServer(name: string, chain: readonly Certificate[], host = '127.0.0.1'): Promise<number> {
    const answer = (request: IncomingMessage, response: ServerResponse): void => {
      this.calls.push({ server: name, ...callerOf(request) });
      response.writeHead(200, { 'Content-Type': 'application/json' }).end(ANSWER);
    };
    return this.#listen(serverWith(chain).on('request', answer), host);
  }

  /** It leads only to this world's own servers. */
  startProxy(name: string, chain: readonly Certificate[]): Promise<number> {
    const pass = ({ url = '', headers }: IncomingMessage, socket: Duplex): void => {
      const port = Number(url.split(':').at(-1));
      socket.on('error', () => undefined);
      if (!this.#ports.has(port)) return void socket.destroy();
      this.calls.push({ proxy: name, url: url.toLowerCase(), login: headers['proxy-authorization'] });
      const onward = connect(port, '127.0.0.1').on('error', () => socket.destroy());
      socket.on('close', () => onward.destroy()).write('HTTP/1.1 200 OK\r\n\r\n');
      socket.pipe(onward).pipe(socket);
    };
    return this.#listen(serverWith(chain).on('connect', pass), '127.0.0.1');
  }

  async #listen(server: Server, host: string): Promise<number> {
    await once(server.listen(0, host), 'listening');
    onCleanUp(() => server.close().closeAllConnections());
    const { port } = server.address() as AddressInfo;
    this.#ports.add(port);
    return port;
  }
}

function serverWith(chain: readonly Certificate[]): Server {
  const [own] = chain;
  if (!own) return createServer();
  return createSecureServer({
    cert: chain.map(({ pem }) => pem).join(''),
    key: own.key,
    ciphers: 'DEFAULT:@SECLEVEL=0',
    requestCert: true,
    rejectUnauthorized: false,
  });
}

function callerOf({ socket, url = '', headersDistinct }: IncomingMessage): object {
  const headers = Object.entries(headersDistinct).filter(([name]) =>
    /^(authorization|impersonate-)/.test(name),
  );
  return {
    // kubectl asks for /version, and the provider for /api.
    prefix: url.replace(/\/(version|api)(\?timeout=\w+)?$/, ''),
    host: headersDistinct.host?.join().toLowerCase(),
    headers: headers.map(([name, values]) => [decodeURIComponent(name), values]).sort(),
    ...(socket instanceof TLSSocket && {
      serverName: String(socket.servername).toLowerCase(),
      certificate: socket.getPeerX509Certificate()?.subject,
    }),
  };
}
