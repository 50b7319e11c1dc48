import type { Duplex } from 'node:stream';
import type { Address, Target } from '../model/address.ts';
import type { PublishedHostKeys } from '../model/host-keys.ts';
import type { Problem } from '../model/problem.ts';
import type { Attempt } from './attempt.ts';

/**
 * A byte stream that ends cleanly only if its peer ended it, and always emits `close`.
 *
 * At `finish`, its bytes and its end are with the transport, and `destroy()` loses none of them. Where the far end
 * confirms them, `close` waits for that, and follows an error if they were lost. A `destroy()` before `end()`, or with an
 * error, waits for nothing, and reaches the target as a reset where the protocol has one.
 */
export interface Stream extends Duplex {
  /** Written bytes that the far end is known not to have taken. Set where that is more exact than `writableLength`. */
  readonly undelivered?: number;
  /** Set where the stream knows more of its own failure than its user can, as a program's does. */
  readonly diagnosis?: {
    /** What it carries in place of the expected bytes is not to be quoted. */
    readonly mayHoldSecrets: boolean;
    /** Why it ended early. */
    failure(): Promise<Problem | undefined>;
    /** Why it may be silent. */
    timeoutProblem(): Problem;
    /** A paragraph for the report of a lost connection. */
    lastWords(): string;
  };
}

/** The callback of a stream's `_write`, `_final` and `_destroy`. */
export type Done = (error?: Error | null) => void;

/** A port on which the far end listens for us. */
export interface Binding {
  close(): Promise<void>;
}

export interface FarEnd {
  /** A hop named `placeholder` is known to known_hosts as `found`, since each dial may find another machine. */
  readonly naming?: { readonly placeholder: string; readonly found: string };
  /** The account that the cloud has for the caller, in place of the hop's own user. */
  readonly username?: string;
  /** A private key that is offered first. */
  readonly key?: {
    readonly text: string;
    /** As in a `-cert.pub` file. */
    readonly certificate?: string;
    /** What to do if the machine refuses the key. */
    readonly remedy?: string;
    /** Lets the key log in to an account. It is called just before each login. */
    authorize?(username: string, attempt: Attempt): Promise<void>;
  };
  /** Set if the cloud publishes the machine's host keys. No other key is then trusted, except by `host_key`. */
  readonly hostKeys?: PublishedHostKeys;
}

/** Something to connect through: an established leg, a whole path, or this machine's own network. */
export interface Link {
  /** Names its far end in messages. */
  readonly name: string;
  /** May be called many times. A failure that is the target's has `tunnelSetting: 'target'`. */
  connect(target: Target, attempt: Attempt): Promise<Stream>;
  /** For a link that is let in to each target separately: gets that far, and leaves the target itself alone. */
  prepare?(target: Target, attempt: Attempt): Promise<void>;
  /** For a link whose `connect` returns before the target has accepted: waits until it has accepted once. */
  check?(target: Target, attempt: Attempt): Promise<void>;
  /** Set by a link that leads to one machine, for the SSH hop above it. */
  readonly farEnd?: FarEnd;
  listen?(address: Address, accept: (stream: Stream) => void, signal: AbortSignal): Promise<Binding>;
  /** The link dropped or froze. Absent if it keeps no connection of its own. */
  readonly lost?: Promise<Problem>;
  /** Whether keepalive is about to give the link up, or has. */
  wentSilent?(): boolean;
  /**
   * Ends what the leg opened, and leaves the link below it to its owner. It may be called twice. The dialer makes it
   * first deliver what the link's streams have taken, and reject with a `JumphostError` if bytes were lost.
   */
  close(): Promise<void>;
}

/** The link of a whole path, which can always tell when it is lost, and has then closed itself. */
export interface PathLink extends Link {
  readonly lost: Promise<Problem>;
}
