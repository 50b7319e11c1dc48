// What the two protocols of a port-forward have in common.

export interface WireListener {
  data(payload: Buffer): void;
  /** The kubelet's own report of a failure. */
  reported(text: string): void;
  /** Something came that shows the server to be alive. */
  heard(): void;
  /** Without an error, the target ended the connection, and all that it sent has come. */
  closed(error?: Error): void;
}

/** Carries one TCP connection through the API server. */
export interface PodWire {
  readonly isOpen: boolean;
  readonly isPaused: boolean;
  start(listener: WireListener): void;
  /** `done` is also called if it fails, since `closed` tells whether the target had ended the connection. */
  send(chunks: readonly Buffer[], done: () => void): void;
  /** `answered` is called once the kubelet has taken all that was sent before, which needs an open target. */
  ping(answered: () => void): void;
  pause(): void;
  resume(): void;
  /** The client seems to have left, so another connection may share what carries this one. */
  vacate?(): void;
  close(): void;
}

export const CUT = 'The connection to the API server was cut.';

/** Any socket buffers this much, so it holds nothing up. */
export const HARMLESS_BYTES = 64 * 1024;
