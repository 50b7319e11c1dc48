import type { Writable } from 'node:stream';
import type { Protocol } from 'ssh2/lib/client.js';
import { type Address, formatAddress, formatTarget, type Target } from '../../../model/address.ts';
import { Sender } from './sender.ts';
import { Channel, type PeerEnd, type Shared } from './stream.ts';
import { type PathEstimate, SMALLEST_WINDOW } from './window.ts';

const PACKET_BYTES = 32 * 1024;
/** TCP acknowledges two full segments at once. */
const SMALL_READ_BYTES = 4096;
/** OpenSSH refills a window whenever a few packets of it are used, and does so until the channel is closed. */
const OPENSSH_UNREPORTED_BYTES = 10 * PACKET_BYTES;
const LAST_ID = 2 ** 32 - 1;

/** Why a channel was not opened, from RFC 4254, section 5.1. */
export const REFUSAL = { prohibited: 1, unknownChannelType: 3 } as const;

/** The server's refusal of a channel. Its words are not yet printable. */
export interface ChannelRefusal {
  readonly reason: number;
  readonly words: string;
}

/** Gets nothing once the channel is open, and `lost` if no answer will come. */
export type OnAnswer = (failure?: ChannelRefusal | 'lost') => void;

interface IncomingChannel extends PeerEnd {
  readonly type: string;
  readonly data: { readonly destIP?: string; readonly destPort?: number };
}

/** The channels of one SSH connection. It takes their messages in place of ssh2's client. */
export class Channels {
  readonly #protocol: () => Protocol;
  readonly #path: PathEstimate = { roundTripMs: Infinity, answers: 0 };
  readonly #shared: Shared;
  /** Until the server has closed them, since it may use their numbers that long. */
  readonly #open = new Map<number, Channel>();
  readonly #asked = new Map<number, { channel: Channel; at: number; onAnswer: OnAnswer }>();
  readonly #listeners = new Map<string, (channel: Channel) => void>();
  #lastId = -1;
  #isLost = false;
  #willAcknowledge = false;

  /** `probe` sends a request that the server has to answer. */
  constructor(protocol: () => Protocol, transport: Writable, probe: (onAnswer: () => void) => void) {
    this.#protocol = protocol;
    const path = this.#path;
    this.#shared = { path, sender: new Sender(transport, path, probe), unreportedBytes: Infinity };
  }

  noteSoftware(software: string): void {
    if (software.startsWith('OpenSSH')) this.#shared.unreportedBytes = OPENSSH_UNREPORTED_BYTES;
  }

  /** For ssh2's `messageHandlers`. */
  get handlers(): object {
    const [open, asked] = [this.#open, this.#asked];
    return {
      CHANNEL_OPEN: (_: unknown, offer: IncomingChannel) => this.#answerOffer(offer),
      CHANNEL_OPEN_CONFIRMATION: (_: unknown, peer: PeerEnd & { recipient: number }) => {
        const request = asked.get(peer.recipient);
        if (!request) return;
        this.noteRoundTrip(performance.now() - request.at);
        open.set(peer.recipient, request.channel);
        request.channel.onOpen(peer);
        this.#settle(peer.recipient);
      },
      CHANNEL_OPEN_FAILURE: (_: unknown, id: number, reason: number, words: string) =>
        this.#settle(id, { reason, words }),
      CHANNEL_DATA: (_: unknown, id: number, bytes: Buffer) => open.get(id)?.onData(bytes),
      CHANNEL_WINDOW_ADJUST: (_: unknown, id: number, bytes: number) => open.get(id)?.onWindow(bytes),
      CHANNEL_EOF: (_: unknown, id: number) => open.get(id)?.onEof(),
      CHANNEL_REQUEST: (_: unknown, id: number, _type: string, wantsReply: boolean) => {
        if (wantsReply) open.get(id)?.refuseRequest();
      },
      CHANNEL_CLOSE: (_: unknown, id: number) => {
        // Some servers refuse a channel in this way.
        this.#settle(id, 'lost');
        open.get(id)?.onClose();
        open.delete(id);
      },
    };
  }

  /** Asks the server to connect to `target`. The channel may be used once it has, and destroyed at any time. */
  ask(target: Target, onAnswer: OnAnswer): Channel {
    const [protocol, id, at] = [this.#protocol(), this.#newId(), performance.now()];
    if (this.#isLost) queueMicrotask(() => this.#settle(id, 'lost'));
    else if ('socketPath' in target)
      protocol.openssh_directStreamLocal(id, SMALLEST_WINDOW, PACKET_BYTES, target);
    else if ('host' in target) {
      const ends = { srcIP: '127.0.0.1', srcPort: 0, dstIP: target.host, dstPort: target.port };
      protocol.directTcpip(id, SMALLEST_WINDOW, PACKET_BYTES, ends);
    } else throw new Error(`SSH cannot forward to ${formatTarget(target)}.`);
    const channel = new Channel(protocol, this.#shared);
    this.#asked.set(id, { channel, at, onAnswer });
    return channel;
  }

  /** Takes the connections that the server forwards from `address`, until the function returned is called. */
  acceptFrom(address: Address, accept: (channel: Channel) => void): () => void {
    const key = formatAddress(address);
    this.#listeners.set(key, accept);
    return () => {
      if (this.#listeners.get(key) === accept) this.#listeners.delete(key);
    };
  }

  /** Reports how long a request took to be answered. The shortest stands for the round trip. */
  noteRoundTrip(ms: number): void {
    this.#path.roundTripMs = Math.min(this.#path.roundTripMs, ms);
  }

  /**
   * Without a session, sshd holds a small packet back until TCP has acknowledged the one before, which this machine
   * delays by 40 ms unless it has something to send. So while an answer is due, anything else gets an empty reply.
   */
  noteRead(bytes: number, now: number): void {
    this.#shared.sender.noteRead(bytes, now);
    if (this.#asked.size === 0 || bytes > SMALL_READ_BYTES || this.#willAcknowledge) return;
    this.#willAcknowledge = true;
    process.nextTick(() => {
      this.#willAcknowledge = false;
      if (this.#asked.size > 0) this.#protocol().ignore();
    });
  }

  onConnectionLost(): void {
    this.#isLost = true;
    for (const channel of this.#open.values()) channel.onConnectionLost();
    this.#open.clear();
    for (const id of this.#asked.keys()) this.#settle(id, 'lost');
  }

  #settle(id: number, failure?: ChannelRefusal | 'lost'): void {
    const request = this.#asked.get(id);
    this.#asked.delete(id);
    request?.onAnswer(failure);
  }

  /** A server may open a channel only from a port on which it was asked to listen. */
  #answerOffer(offer: IncomingChannel): void {
    const protocol = this.#protocol();
    const { destIP: host = '', destPort: port = 0 } = offer.data;
    const isForwarded = offer.type === 'forwarded-tcpip';
    const accept = isForwarded ? this.#listeners.get(formatAddress({ host, port })) : undefined;
    if (!accept) {
      protocol.channelOpenFail(offer.sender, isForwarded ? REFUSAL.prohibited : REFUSAL.unknownChannelType);
      return;
    }
    const [id, channel] = [this.#newId(), new Channel(protocol, this.#shared)];
    protocol.channelOpenConfirm(offer.sender, id, SMALLEST_WINDOW, PACKET_BYTES);
    this.#open.set(id, channel);
    channel.onOpen(offer);
    accept(channel);
  }

  /** Numbers count up, so that a stray message for a closed channel never reaches a new one. */
  #newId(): number {
    do this.#lastId = this.#lastId === LAST_ID ? 0 : this.#lastId + 1;
    while (this.#open.has(this.#lastId) || this.#asked.has(this.#lastId));
    return this.#lastId;
  }
}
