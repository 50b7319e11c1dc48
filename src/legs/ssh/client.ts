import type { Duplex } from 'node:stream';
import type { Algorithms as Ssh2Algorithms } from 'ssh2';
import Client from 'ssh2/lib/client.js';
import ciphers from 'ssh2/lib/protocol/crypto.js';
import { LIMITS } from '../../model/limits.ts';
import { batchWrites } from '../../net/batch-writes.ts';
import { printable } from '../../system/printable.ts';
import type { Algorithms } from './algorithms.ts';
import { Channels } from './channel/channels.ts';
import { Channel } from './channel/stream.ts';
import type { SshSpec } from './spec.ts';

export interface Prompt {
  readonly prompt: string;
  readonly echo: boolean;
}

/** What a server says up to the end of the login. Its texts are not yet printable. */
export type SshMessage =
  | { readonly kind: 'keys-exchanged' | 'service-accepted' | 'success' | 'key-ok' }
  | { readonly kind: 'banner' | 'password-expired'; readonly text: string }
  | { readonly kind: 'failure'; readonly methods: readonly string[]; readonly partial: boolean }
  | { readonly kind: 'prompts'; readonly instructions: string; readonly prompts: readonly Prompt[] };

export type OfferedAlgorithms = Readonly<
  Record<'kex' | 'serverHostKey' | 'cipher' | 'hmac', readonly string[]>
>;

/** What lets an agent check which host a login is for. */
export interface SshSession {
  readonly id: Buffer;
  readonly hostKey: Buffer;
  /** The host key's signature of `id`. */
  readonly signature: Buffer;
}

/** Why a connection is over. The message is a printable clause. */
export class Ended extends Error {
  readonly kind: 'closed' | 'disconnected' | 'frozen' | 'protocol';

  constructor(kind: Ended['kind'], clause: string) {
    super(clause);
    this.kind = kind;
  }
}

const MAX_UNREAD_MESSAGES = 64;
const CHACHA = 'chacha20-poly1305@openssh.com';

/** One hop's ssh2 client, with its events as messages that can be awaited in turn. */
export class SshClient {
  readonly client = new Client();
  readonly channels: Channels;
  readonly ended: Promise<Ended>;
  /** What the server has told of itself so far. Only `offer` and `signatureAlgorithms` are not printable. */
  readonly server: {
    software?: string;
    offer?: OfferedAlgorithms;
    negotiated?: string;
    signatureAlgorithms?: readonly string[];
    /** It takes a signature that also covers its host key. */
    takesHostBound?: boolean;
  } = {};

  readonly #unread: SshMessage[] = [];
  readonly #probeIntervalMs: number;
  #heardAt = performance.now();
  #endedAt: number | undefined;
  #wake = (): void => undefined;
  #ending: Ended | undefined;
  #settle: (ending: Ended) => void = () => undefined;

  constructor(stream: Duplex, hop: SshSpec, algorithms: Algorithms, isTrusted: (hostKey: Buffer) => boolean) {
    this.ended = new Promise((resolve) => (this.#settle = resolve));
    this.#probeIntervalMs = hop.keepalive.intervalMs;
    this.channels = new Channels(
      () => this.client._protocol,
      stream,
      (onAnswer) => this.#probe(onAnswer),
    );
    this.#listen();
    const { kex, hostKey: serverHostKey, ciphers: cipher, macs: hmac } = algorithms;
    this.client.connect({
      // Each write to a channel is a packet of the hop below.
      sock: stream instanceof Channel ? batchWrites(stream) : stream,
      username: hop.username,
      algorithms: { kex, serverHostKey, cipher, hmac, compress: ['none'] } as Ssh2Algorithms,
      // ssh2 trusts the key on any answer but `false`, a promise included.
      hostVerifier: (key: Buffer, answer: (trusted: boolean) => void) => answer(isTrusted(key)),
      readyTimeout: 0,
      keepaliveInterval: hop.keepalive.intervalMs,
      keepaliveCountMax: Math.max(1, hop.keepalive.countMax),
      messageHandlers: this.#messageHandlers((offer) => {
        if (cipher.find((name) => offer.cipher.includes(name)) === CHACHA) this.#loadChaCha(stream);
      }),
    });
    stream.on('data', ({ length }: Buffer) => {
      this.#heardAt = performance.now();
      this.channels.noteRead(length, this.#heardAt);
    });
  }

  /** A probe has been unanswered for a whole interval, or had been when the connection ended. */
  get wentSilent(): boolean {
    const silenceMs = (this.#endedAt ?? performance.now()) - this.#heardAt;
    return this.#probeIntervalMs > 0 && silenceMs > 2 * this.#probeIntervalMs;
  }

  /** Known once the keys are exchanged. */
  get session(): SshSession {
    return { id: this.client.sessionID, ...this.client.sessionProof };
  }

  /** Throws Ended once the messages have run out. */
  async next(): Promise<SshMessage> {
    for (;;) {
      const message = this.#unread.shift();
      if (message) return message;
      if (this.#ending) throw this.#ending;
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
  }

  sendAuth(method: string, payload: Buffer): void {
    if (!this.#ending) this.client.sendAuth(method, payload);
  }

  #probe(onAnswer: () => void): void {
    // ssh2 pairs the answers to all global requests with this queue, in order.
    this.client._callbacks.push(() => this.#ending ?? onAnswer());
    this.client._protocol.ping();
  }

  /** The cipher's WebAssembly reserves 10 GiB of address space, which `ulimit -v` may forbid. */
  #loadChaCha(stream: Duplex): void {
    // The cipher is first used after the server's next message.
    stream.pause();
    ciphers.init.then(
      () => stream.resume(),
      () => {
        const clause = `its cipher ${CHACHA} cannot be loaded on this machine; raise \`ulimit -v\`, or allow an AES cipher`;
        this.#end(new Ended('protocol', clause));
      },
    );
  }

  #listen(): void {
    const { client, server } = this;
    const closed = (): void => this.#end(new Ended('closed', 'the other side closed the connection'));
    for (const event of ['end', 'close']) {
      client.addListener(event, () => {
        closed();
        this.channels.onConnectionLost();
      });
    }
    client.on('error', (error) => {
      if (error.level === 'client-timeout')
        this.#end(new Ended('frozen', 'it stopped answering keepalive probes'));
      else if (error.level === 'client-socket') this.#end(new Ended('closed', printable(error.message)));
      else if (error.message === 'Connection lost before handshake') closed();
      else this.#end(new Ended('protocol', printable(error.message.replace('Handshake failed: ', ''))));
    });
    client.addListener('software', (software: string) => {
      server.software = printable(software, 80);
      this.channels.noteSoftware(software);
    });
    client.on('banner', (text) => this.#pushBanner(text));
    client.once('handshake', ({ kex, cs }) => {
      server.negotiated = `${kex}, ${cs.cipher}`;
      this.#push({ kind: 'keys-exchanged' });
    });
    client.once('ready', () => this.#push({ kind: 'success' }));
  }

  #messageHandlers(onOffer: (offer: OfferedAlgorithms) => void): object {
    return {
      ...this.channels.handlers,
      KEXINIT: (_: unknown, offer: OfferedAlgorithms) => onOffer((this.server.offer = offer)),
      EXT_INFO: (_: unknown, extensions: readonly { name: string; algs?: string[]; data?: Buffer }[]) => {
        this.server.takesHostBound ??= extensions.some(
          ({ name, data }) => name === 'publickey-hostbound@openssh.com' && data?.toString() === '0',
        );
        this.server.signatureAlgorithms ??= extensions.find(({ name }) => name === 'server-sig-algs')?.algs;
      },
      DISCONNECT: (_: unknown, code: number, text: string) => {
        const reason = printable(text, LIMITS.serverWordsChars) || `code ${code}`;
        this.#end(new Ended('disconnected', `it disconnected with "${reason}"`));
      },
      SERVICE_ACCEPT: () => this.#push({ kind: 'service-accepted' }),
      USERAUTH_PK_OK: () => this.#push({ kind: 'key-ok' }),
      USERAUTH_PASSWD_CHANGEREQ: (_: unknown, text: string) => this.#push({ kind: 'password-expired', text }),
      USERAUTH_FAILURE: (_: unknown, methods: string[], partial: boolean) =>
        this.#push({ kind: 'failure', methods, partial }),
      USERAUTH_INFO_REQUEST: (_: unknown, name: string, instructions: string, prompts: Prompt[]) =>
        this.#push({ kind: 'prompts', instructions: `${name} ${instructions}`.trim(), prompts }),
    };
  }

  /** A server may send a long banner line by line. */
  #pushBanner(text: string): void {
    const last = this.#unread.at(-1);
    if (last?.kind !== 'banner') this.#push({ kind: 'banner', text });
    else
      this.#unread.splice(-1, 1, {
        kind: 'banner',
        text: (last.text + text).slice(-LIMITS.serverWordsChars),
      });
  }

  #push(message: SshMessage): void {
    if (this.#ending) return;
    if (this.#unread.push(message) > MAX_UNREAD_MESSAGES) {
      this.#end(new Ended('protocol', 'it sent answers to nothing that was asked'));
    }
    this.#wake();
  }

  #end(ending: Ended): void {
    this.#ending ??= ending;
    this.#endedAt ??= performance.now();
    this.#settle(this.#ending);
    this.#wake();
  }
}
