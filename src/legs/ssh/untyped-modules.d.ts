// The client alone: ssh2's index also loads its server, key generator and HTTP agents.
declare module 'ssh2/lib/client.js' {
  import type { Client, ConnectConfig } from 'ssh2';

  /** The part of ssh2's protocol that sends the messages of channels. Each takes a channel's number first. */
  export interface Protocol {
    ignore(): void;
    ping(): void;
    directTcpip(own: number, window: number, packetSize: number, ends: Ends): void;
    openssh_directStreamLocal(
      own: number,
      window: number,
      packetSize: number,
      to: { socketPath: string },
    ): void;
    channelOpenConfirm(peer: number, own: number, window: number, packetSize: number): void;
    channelOpenFail(peer: number, reason: number): void;
    channelData(peer: number, bytes: Buffer): void;
    channelWindowAdjust(peer: number, bytes: number): void;
    channelFailure(peer: number): void;
    channelEOF(peer: number): void;
    channelClose(peer: number): void;
  }

  interface Ends {
    srcIP: string;
    srcPort: number;
    dstIP: string;
    dstPort: number;
  }

  /** With the additions that patches/README.md explains. */
  export default class PatchedClient extends Client {
    readonly _protocol: Protocol;
    readonly _callbacks: (() => unknown)[];
    readonly sessionID: Buffer;
    readonly sessionProof: { readonly hostKey: Buffer; readonly signature: Buffer };
    connect(config: ConnectConfig & { messageHandlers?: object }): this;
    sendAuth(method: string, payload: Buffer): void;
  }
}

declare module 'ssh2/lib/protocol/constants.js' {
  const constants: Readonly<
    Record<'SUPPORTED_KEX' | 'SUPPORTED_CIPHER' | 'SUPPORTED_MAC' | 'SUPPORTED_SERVER_HOST_KEY', string[]>
  >;
  export default constants;
}

declare module 'ssh2/lib/protocol/crypto.js' {
  /** Reading `init` loads ChaCha20-Poly1305. */
  const ciphers: { readonly init: Promise<void> };
  export default ciphers;
}

declare module 'bcrypt-pbkdf' {
  const bcrypt: {
    readonly HASHSIZE: number;
    hash(hashedPassphrase: Buffer, hashedSalt: Buffer, output: Buffer): void;
  };
  export default bcrypt;
}
