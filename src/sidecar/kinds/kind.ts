import type { Socket } from 'node:net';
import type { Stream } from '../../dial/link.ts';
import type { Session } from '../../dial/session.ts';
import type { ListenAddress } from '../../model/tunnel.ts';
import type { Canceller } from '../../net/cancellation.ts';
import type { Wait } from '../../net/deadline.ts';

/** Sees one connection through. If it throws, the connection is reset and the user is warned. */
export type Handler = (socket: Socket, closed: Canceller) => Promise<void>;

/** What the sidecar lends to a tunnel of any kind. */
export interface TunnelContext {
  readonly listenAddress: ListenAddress;
  readonly session: Session;
  /** How long a connection waits for a dial. */
  readonly timeoutMs: number;
  /** For a connection that the tunnel makes itself. It is counted and limited like any other. */
  serve(socket: Socket, handle: Handler): void;
  /** Copies both ways until both ends are closed, and warns if the stream is cut. */
  relay(socket: Socket, stream: Stream): Promise<void>;
  /** Reports why a connection was turned away. */
  warn(error: unknown): void;
}

/** What one kind of tunnel does with its connections. */
export interface Behaviour {
  /** Takes the connections to a local port. A tunnel without it cannot start a dial, and so keeps the login. */
  readonly handle?: Handler;
  /** Resolves once the tunnel is usable. */
  ready(wait: Wait, checkTarget: boolean): Promise<void>;
  close?(): Promise<void>;
}
